// SPDX-License-Identifier: GPL-2.0
/* Output for people: a table, or a block for each record. */
#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "ipoibctl.h"

#define LABEL_WIDTH 13

/* Without a record, the heading. Nothing in it can act on a terminal. */
static const char *cell(const struct record *record, const struct field *field,
			char value[VALUE_SIZE])
{
	if (!record)
		return field->label;
	if (!record_format(record, field, value) || !*value)
		return "-";

	for (char *c = value; *c; c++)
		if (!isprint((unsigned char)*c))
			*c = '?';
	return value;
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
	       field->format == FORMAT_CONNECTIONS;
}

static void print_row(const struct record *record, const struct field *fields, const int *widths)
{
	char value[VALUE_SIZE];

	for (int i = 0; fields[i].key; i++) {
		int width = is_numeric(&fields[i]) ? widths[i] : -widths[i];

		if (fields[i].label)
			printf("%s%*s", i ? "  " : "", fields[i + 1].key ? width : 0,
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
