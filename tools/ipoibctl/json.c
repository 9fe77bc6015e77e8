// SPDX-License-Identifier: GPL-2.0
/* JSON output: one object to a line, in an array or by itself. */
#include <stdio.h>
#include <string.h>

#include "ipoibctl.h"

/* The length of the multibyte character at @text, or 0 if it is not valid UTF-8. */
static int utf8_length(const unsigned char *text)
{
	static const uint32_t smallest[] = { [2] = 0x80, [3] = 0x800, [4] = 0x10000 };
	int length = *text >= 0xf0 ? 4 : *text >= 0xe0 ? 3 : 2;
	uint32_t code = *text & (0x7f >> length);

	if (*text < 0xc0 || *text >= 0xf8)
		return 0;
	for (int i = 1; i < length; i++) {
		if ((text[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (text[i] & 0x3f);
	}
	if (code < smallest[length] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
		return 0;
	return length;
}

/* An interface's name can hold almost any byte. */
static void print_string(const char *string)
{
	const unsigned char *text = (const unsigned char *)string;

	putchar('"');
	while (*text) {
		int length = *text < 0x80 ? 1 : utf8_length(text);

		if (!length)
			fputs("\\ufffd", stdout);
		else if (*text < ' ')
			printf("\\u%04x", *text);
		else if (*text == '"' || *text == '\\')
			printf("\\%c", *text);
		else
			fwrite(text, 1, length, stdout);
		text += length ?: 1;
	}
	putchar('"');
}

static void print_words(char *list)
{
	putchar('[');
	for (char *word = strtok(list, ","); word; word = strtok(NULL, ",")) {
		fputs(word == list ? "" : ", ", stdout);
		print_string(word);
	}
	putchar(']');
}

static void print_ips(const struct record *record)
{
	const struct nlattr *ip = NULL;
	char value[VALUE_SIZE];

	putchar('[');
	for (int i = 0; (ip = record_find(record, OWN_A_IP, ip)); i++) {
		fputs(i ? ", " : "", stdout);
		print_string(format_ip(ip, value));
	}
	putchar(']');
}

static void print_object(const struct record *record, const struct field *fields);

static void print_connections(const struct record *peer)
{
	const struct nlattr *nest = NULL;

	putchar('[');
	for (int i = 0; (nest = record_find(peer, IPOIB_A_CONNECTION, nest)); i++) {
		struct record connection = {
			mnl_attr_get_payload(nest), mnl_attr_get_payload_len(nest)
		};

		fputs(i ? ", " : "", stdout);
		print_object(&connection, connection_fields);
	}
	putchar(']');
}

static void print_value(const struct record *record, const struct field *field)
{
	char value[VALUE_SIZE];

	if (field->format == FORMAT_IPS)
		print_ips(record);
	else if (!record_format(record, field, value))
		fputs("null", stdout);
	else if (field->format == FORMAT_CONNECTIONS)
		print_connections(record);
	else if (field->format == FORMAT_CAPS)
		print_words(value);
	else if (field->format == FORMAT_GBPS || field->format == FORMAT_AGE)
		printf("%llu", (unsigned long long)record_number(record, field->attribute));
	else if (field->format == FORMAT_BOOL)
		fputs(strcmp(value, "yes") ? "false" : "true", stdout);
	else if (field->format == FORMAT_NUMBER || field->format == FORMAT_ADDRESS_QPN)
		fputs(value, stdout);
	else
		print_string(value);
}

static void print_object(const struct record *record, const struct field *fields)
{
	putchar('{');
	for (const struct field *field = fields; field->key; field++) {
		printf("%s\"%s\": ", field == fields ? "" : ", ", field->key);
		print_value(record, field);
	}
	putchar('}');
}

void print_json(const struct records *records, const struct field *fields)
{
	putchar('[');
	for (size_t i = 0; i < records->count; i++) {
		fputs(i ? ",\n " : "", stdout);
		print_object(&records->items[i], fields);
	}
	puts("]");
}

void print_json_line(const struct record *record, const struct field *fields)
{
	print_object(record, fields);
	putchar('\n');
}
