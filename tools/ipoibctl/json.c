// SPDX-License-Identifier: GPL-2.0
/* JSON output: one object to a line, in an array or by itself. */
#include <stdio.h>
#include <string.h>

#include "ipoibctl.h"

/* An interface's name can hold almost any byte. */
static void print_string(const char *string)
{
	const unsigned char *text = (const unsigned char *)string;

	putchar('"');
	while (*text) {
		int length = utf8_length(text);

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

static void print_nests(const struct record *record, int type, const struct field *fields)
{
	struct record nest = {};

	putchar('[');
	for (int i = 0; record_next_nest(record, type, &nest); i++) {
		fputs(i ? ", " : "", stdout);
		print_object(&nest, fields);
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
		print_nests(record, field->attribute, connection_fields);
	else if (field->format == FORMAT_RINGS)
		print_nests(record, field->attribute, ring_fields);
	else if (field->format == FORMAT_CAPS)
		print_words(value);
	else if (field->format == FORMAT_GBPS || field->format == FORMAT_AGE ||
		 field->format == FORMAT_MBPS)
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

void print_json_array(const struct records *records, const struct field *fields, const char *comma)
{
	putchar('[');
	for (size_t i = 0; i < records->count; i++) {
		fputs(i ? comma : "", stdout);
		print_object(&records->items[i], fields);
	}
	putchar(']');
}

void print_json(const struct records *records, const struct field *fields)
{
	print_json_array(records, fields, ",\n ");
	putchar('\n');
}

void print_json_line(const struct record *record, const struct field *fields)
{
	print_object(record, fields);
	putchar('\n');
}
