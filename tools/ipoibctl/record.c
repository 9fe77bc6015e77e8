// SPDX-License-Identifier: GPL-2.0
/* Finding attributes and turning them into words. One of the wrong size counts as absent. */
#include <arpa/inet.h>
#include <inttypes.h>
#include <linux/if_infiniband.h>
#include <stdio.h>
#include <string.h>

#include "ipoibctl.h"

#define ADDRESS_GID_OFFSET 4

const struct nlattr *record_find(const struct record *record, int type, const struct nlattr *after)
{
	const struct nlattr *attr = after ? mnl_attr_next(after) : record->attributes;
	const char *end = (const char *)record->attributes + record->size;

	for (; mnl_attr_ok(attr, end - (const char *)attr); attr = mnl_attr_next(attr))
		if (mnl_attr_get_type(attr) == type)
			return attr;
	return NULL;
}

static const char *capability_name(uint64_t bit)
{
	switch (bit) {
	case IPOIB_CAP_TWO_WAY:
		return "two-way";
	case IPOIB_CAP_CSUM:
		return "csum";
	case IPOIB_CAP_GSO:
		return "gso";
	case IPOIB_CAP_MULTIQUEUE:
		return "multiqueue";
	case IPOIB_CAP_BUNDLE:
		return "bundle";
	case IPOIB_CAP_TUNNEL:
		return "tunnel";
	default:
		return NULL;
	}
}

static void format_capabilities(uint32_t bits, char *value)
{
	char *end = value;

	*end = '\0';
	for (int i = 0; i < 32; i++) {
		const char *name = capability_name(1U << i), *comma = end == value ? "" : ",";

		if (bits & 1U << i)
			end += name ? sprintf(end, "%s%s", comma, name) :
				      sprintf(end, "%sbit%d", comma, i);
	}
}

static bool format_integer(const struct nlattr *attr, enum format format, char *value)
{
	uint64_t number;

	if (mnl_attr_get_payload_len(attr) == sizeof(uint64_t))
		number = mnl_attr_get_u64(attr);
	else if (mnl_attr_get_payload_len(attr) == sizeof(uint32_t))
		number = mnl_attr_get_u32(attr);
	else
		return false;

	if (format == FORMAT_CAPS)
		format_capabilities(number, value);
	else if (format == FORMAT_BOOL)
		strcpy(value, number ? "yes" : "no");
	else
		sprintf(value, format == FORMAT_PKEY ? "0x%04" PRIx64 : "%" PRIu64, number);
	return true;
}

static bool format_address(const struct nlattr *attr, enum format format, char *value)
{
	const uint8_t *bytes = mnl_attr_get_payload(attr);

	if (mnl_attr_get_payload_len(attr) != INFINIBAND_ALEN)
		return false;

	if (format == FORMAT_ADDRESS_GID)
		inet_ntop(AF_INET6, bytes + ADDRESS_GID_OFFSET, value, VALUE_SIZE);
	else if (format == FORMAT_ADDRESS_QPN)
		sprintf(value, "%d", bytes[1] << 16 | bytes[2] << 8 | bytes[3]);
	else
		for (int i = 0; i < INFINIBAND_ALEN; i++)
			value += sprintf(value, "%s%02x", i ? ":" : "", bytes[i]);
	return true;
}

bool record_format(const struct record *record, const struct field *field, char value[VALUE_SIZE])
{
	const struct nlattr *attr = record_find(record, field->attribute, NULL);
	unsigned int count = 0;

	switch (field->format) {
	case FORMAT_CONNECTIONS:
		for (; attr; attr = record_find(record, field->attribute, attr))
			count++;
		return sprintf(value, "%u", count);
	case FORMAT_STRING:
		return attr && snprintf(value, VALUE_SIZE, "%.*s", mnl_attr_get_payload_len(attr),
					mnl_attr_get_str(attr)) >= 0;
	case FORMAT_ADDRESS:
	case FORMAT_ADDRESS_GID:
	case FORMAT_ADDRESS_QPN:
		return attr && format_address(attr, field->format, value);
	default:
		return attr && format_integer(attr, field->format, value);
	}
}
