// SPDX-License-Identifier: GPL-2.0
/* Output for people: a table, or a block or a line for each record. */
#include <ctype.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "ipoibctl.h"

#define LABEL_WIDTH 13

/* Leaves nothing that can act on a terminal. */
const char *printable(char *text)
{
	for (char *c = text; *c; c++)
		if (!isprint((unsigned char)*c))
			*c = '?';
	return text;
}

int utf8_length(const unsigned char *text)
{
	static const uint32_t smallest[] = { [2] = 0x80, [3] = 0x800, [4] = 0x10000 };
	int length = *text >= 0xf0 ? 4 : *text >= 0xe0 ? 3 : 2;
	uint32_t code = *text & (0x7f >> length);

	if (*text < 0x80)
		return 1;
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

/* Without a record, the heading. */
static const char *cell(const struct record *record, const struct field *field,
			char value[VALUE_SIZE])
{
	if (!record)
		return field->label;
	if (!record_format(record, field, value) || !*value)
		return "-";
	return printable(value);
}

static void widen(const struct record *record, const struct field *fields, int *widths)
{
	char value[VALUE_SIZE];

	for (int i = 0; fields[i].key; i++) {
		int width = fields[i].label ? strlen(cell(record, &fields[i], value)) : 0;

		widths[i] = MAX(widths[i], width);
	}
}

static bool is_numeric(const struct field *field)
{
	return field->format == FORMAT_NUMBER || field->format == FORMAT_ADDRESS_QPN ||
	       field->format == FORMAT_CONNECTIONS || field->format == FORMAT_GBPS ||
	       field->format == FORMAT_AGE || field->format == FORMAT_MBPS;
}

static bool is_last_column(const struct field *field)
{
	while ((++field)->key)
		if (field->label)
			return false;
	return true;
}

static void print_row(const struct record *record, const struct field *fields, const int *widths)
{
	char value[VALUE_SIZE];

	for (int i = 0; fields[i].key; i++) {
		int width = is_numeric(&fields[i]) ? widths[i] : -widths[i];

		if (fields[i].label)
			printf("%s%*s", i ? "  " : "", is_last_column(&fields[i]) ? 0 : width,
			       cell(record, &fields[i], value));
	}
	putchar('\n');
}

void print_table(const struct records *records, const struct field *fields)
{
	int widths[MAX_FIELDS] = {};

	widen(NULL, fields, widths);
	for (size_t i = 0; i < records->count; i++)
		widen(&records->items[i], fields, widths);

	print_row(NULL, fields, widths);
	for (size_t i = 0; i < records->count; i++)
		print_row(&records->items[i], fields, widths);
}

/* The first field is the block's title. */
void print_blocks(const struct records *records, const struct field *fields)
{
	char value[VALUE_SIZE];

	for (size_t i = 0; i < records->count; i++) {
		printf("%s%s\n", i ? "\n" : "", cell(&records->items[i], fields, value));
		for (const struct field *field = fields + 1; field->key; field++)
			if (field->label)
				printf("  %-*s %s\n", LABEL_WIDTH, field->label,
				       cell(&records->items[i], field, value));
	}
}

/* Leaves out what the record lacks. */
void print_line(const struct record *record, const struct field *fields)
{
	char value[VALUE_SIZE];

	for (const struct field *field = fields; field->key; field++)
		if (field->label && record_format(record, field, value))
			printf("%s%s%s", field == fields ? "" : " ", field->label,
			       printable(value));
	putchar('\n');
}

void flush_output(void)
{
	if (fflush(stdout) || ferror(stdout))
		err(EXIT_FAILURE, "cannot write the output");
}
