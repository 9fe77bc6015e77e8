// SPDX-License-Identifier: GPL-2.0
/* Keeping attributes, and finding them. One of the wrong size counts as absent. */
#include <err.h>
#include <stdlib.h>
#include <string.h>

#include "ipoibctl.h"

void *allocated(void *memory)
{
	if (!memory)
		err(EXIT_FAILURE, "cannot hold the answer");
	return memory;
}

void *grow(void *items, size_t count, size_t size)
{
	bool full = !(count & (count - 1));

	return full ? allocated(reallocarray(items, count ? 2 * count : 1, size)) : items;
}

struct record record_in(const struct nlmsghdr *message, size_t header)
{
	size_t size = mnl_nlmsg_get_payload_len(message);

	if (size < MNL_ALIGN(header))
		errx(EXIT_FAILURE, "the kernel sent a message that is too short");
	return (struct record) {
		mnl_nlmsg_get_payload_offset(message, header), size - MNL_ALIGN(header)
	};
}

struct record record_copy(struct record record)
{
	void *copy = allocated(malloc(record.size ?: 1));

	return (struct record) { memcpy(copy, record.attributes, record.size), record.size };
}

void record_add(struct record *record, int type, const void *data, size_t size)
{
	size_t start = MNL_ALIGN(record->size), room = MNL_ATTR_HDRLEN + MNL_ALIGN(size);
	struct nlattr *attr;

	record->size = start + room;
	record->attributes = allocated(realloc(record->attributes, record->size));
	attr = memset((char *)record->attributes + start, 0, room);
	*attr = (struct nlattr) { .nla_len = MNL_ATTR_HDRLEN + size, .nla_type = type };
	memcpy(mnl_attr_get_payload(attr), data, size);
}

void record_add_text(struct record *record, int type, const char *text)
{
	record_add(record, type, text, strlen(text) + 1);
}

void record_add_number(struct record *record, int type, uint64_t number)
{
	record_add(record, type, &number, sizeof(number));
}

void records_sort(struct records *records, int (*compare)(const void *, const void *))
{
	if (records->count)
		qsort(records->items, records->count, sizeof(*records->items), compare);
}

void records_free(struct records *records)
{
	for (size_t i = 0; i < records->count; i++)
		free(records->items[i].attributes);
	free(records->items);
	*records = (struct records) {};
}

void records_add(struct records *records, struct record record)
{
	records->items = grow(records->items, records->count, sizeof(record));
	records->items[records->count++] = record;
}

const struct nlattr *record_find(const struct record *record, int type, const struct nlattr *after)
{
	const struct nlattr *attr = after ? mnl_attr_next(after) : record->attributes;
	const char *end = (const char *)record->attributes + record->size;

	for (; mnl_attr_ok(attr, end - (const char *)attr); attr = mnl_attr_next(attr))
		if (mnl_attr_get_type(attr) == type)
			return attr;
	return NULL;
}

bool record_next_nest(const struct record *record, int type, struct record *nest)
{
	const char *payload = nest->attributes;
	const struct nlattr *attr = payload ? (const void *)(payload - MNL_ATTR_HDRLEN) : NULL;

	attr = record_find(record, type, attr);
	if (attr)
		*nest = (struct record) {
			mnl_attr_get_payload(attr), mnl_attr_get_payload_len(attr)
		};
	return attr;
}

const void *record_bytes(const struct record *record, int type, size_t size)
{
	const struct nlattr *attr = record_find(record, type, NULL);

	return attr && mnl_attr_get_payload_len(attr) == size ? mnl_attr_get_payload(attr) : NULL;
}

bool attribute_number(const struct nlattr *attr, uint64_t *number)
{
	if (mnl_attr_get_payload_len(attr) == sizeof(uint64_t))
		*number = mnl_attr_get_u64(attr);
	else if (mnl_attr_get_payload_len(attr) == sizeof(uint32_t))
		*number = mnl_attr_get_u32(attr);
	else if (mnl_attr_get_payload_len(attr) == sizeof(uint16_t))
		*number = mnl_attr_get_u16(attr);
	else
		return false;
	return true;
}

uint64_t record_number(const struct record *record, int type)
{
	const struct nlattr *attr = record_find(record, type, NULL);
	uint64_t number;

	return attr && attribute_number(attr, &number) ? number : 0;
}
