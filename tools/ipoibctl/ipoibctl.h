/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIBCTL_H
#define IPOIBCTL_H

#include <libmnl/libmnl.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/uapi.h"

#define VALUE_SIZE 256
#define MAX_FIELDS 24

enum exit_code {
	EXIT_USAGE = 2,
	EXIT_NO_DRIVER,
	EXIT_NO_INTERFACE,
	EXIT_NOT_OURS,
};

enum format {
	FORMAT_STRING,
	FORMAT_NUMBER,
	FORMAT_BOOL,
	FORMAT_PKEY,
	FORMAT_ADDRESS,
	FORMAT_ADDRESS_GID,
	FORMAT_ADDRESS_QPN,
	FORMAT_CAPS,
	FORMAT_CONNECTIONS,
};

/* A list of fields ends with one that has no key. Text leaves out those without a label. */
struct field {
	const char *key;
	const char *label;
	enum ipoib_genl_attribute attribute;
	enum format format;
};

/* The attributes of one interface, peer, connection or group. */
struct record {
	const void *attributes;
	size_t size;
};

struct records {
	struct record *items;
	size_t count;
};

extern const struct field status_fields[], peer_fields[], connection_fields[], group_fields[];

/* Exits with a message if the driver does not answer. @interface may be NULL. */
struct records query(enum ipoib_genl_command command, const char *interface);

/* The next attribute of a type, or the first if @after is NULL. */
const struct nlattr *record_find(const struct record *record, int type, const struct nlattr *after);
/* False if the record lacks the field. */
bool record_format(const struct record *record, const struct field *field, char value[VALUE_SIZE]);

void print_json(const struct records *records, const struct field *fields);
void print_table(const struct records *records, const struct field *fields);
void print_blocks(const struct records *records, const struct field *fields);

#endif
