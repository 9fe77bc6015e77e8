// SPDX-License-Identifier: GPL-2.0
/* Turning attributes into words. One of the wrong size counts as absent. */
#include <arpa/inet.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "ipoibctl.h"

#define ADDRESS_FLAG_RC 0x80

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

static void format_age(uint64_t ms, char *value)
{
	static const struct {
		uint64_t ms;
		char letter;
	} units[] = { { 86400000, 'd' }, { 3600000, 'h' }, { 60000, 'm' }, { 1000, 's' } };
	size_t i = 0;

	while (i + 1 < MNL_ARRAY_SIZE(units) && ms < 2 * units[i].ms)
		i++;
	sprintf(value, "%" PRIu64 "%c", ms / units[i].ms, units[i].letter);
}

static bool format_integer(const struct nlattr *attr, enum format format, char *value)
{
	uint64_t number;

	if (!attribute_number(attr, &number))
		return false;

	if (format == FORMAT_CAPS)
		format_capabilities(number, value);
	else if (format == FORMAT_BOOL)
		strcpy(value, number ? "yes" : "no");
	else if (format == FORMAT_GBPS)
		sprintf(value, "%g", number / 1000.0);
	else if (format == FORMAT_MBPS)
		sprintf(value, "%.1f", number * 8 / 1e6);
	else if (format == FORMAT_AGE)
		format_age(number, value);
	else
		sprintf(value, format == FORMAT_PKEY ? "0x%04" PRIx64 : "%" PRIu64, number);
	return true;
}

uint64_t address_guid(const uint8_t *address)
{
	uint64_t guid;

	memcpy(&guid, address + INFINIBAND_ALEN - sizeof(guid), sizeof(guid));
	return be64toh(guid);
}

bool peer_offers_connections(const struct record *peer)
{
	const uint8_t *address = record_bytes(peer, IPOIB_A_ADDRESS, INFINIBAND_ALEN);

	return address && address[0] & ADDRESS_FLAG_RC;
}

static bool format_address(const struct nlattr *attr, enum format format, char *value)
{
	const uint8_t *bytes = mnl_attr_get_payload(attr);

	if (mnl_attr_get_payload_len(attr) != INFINIBAND_ALEN)
		return false;

	if (format == FORMAT_ADDRESS_GID)
		inet_ntop(AF_INET6, bytes + ADDRESS_GID_OFFSET, value, VALUE_SIZE);
	else if (format == FORMAT_ADDRESS_GUID)
		sprintf(value, "0x%016" PRIx64, address_guid(bytes));
	else if (format == FORMAT_ADDRESS_QPN)
		sprintf(value, "%d", bytes[1] << 16 | bytes[2] << 8 | bytes[3]);
	else
		for (int i = 0; i < INFINIBAND_ALEN; i++)
			value += sprintf(value, "%s%02x", i ? ":" : "", bytes[i]);
	return true;
}

const char *format_ip(const struct nlattr *ip, char value[VALUE_SIZE])
{
	int family = mnl_attr_get_payload_len(ip) == sizeof(struct in_addr) ? AF_INET : AF_INET6;

	return inet_ntop(family, mnl_attr_get_payload(ip), value, VALUE_SIZE);
}

bool record_format(const struct record *record, const struct field *field, char value[VALUE_SIZE])
{
	const struct nlattr *attr = record_find(record, field->attribute, NULL);
	unsigned int count = 0;

	switch (field->format) {
	case FORMAT_CONNECTIONS:
	case FORMAT_RINGS:
		for (; attr; attr = record_find(record, field->attribute, attr))
			count++;
		return sprintf(value, "%u", count);
	case FORMAT_STRING:
		return attr && snprintf(value, VALUE_SIZE, "%.*s", mnl_attr_get_payload_len(attr),
					mnl_attr_get_str(attr)) >= 0;
	case FORMAT_IPS:
		return attr && format_ip(attr, value);
	case FORMAT_ADDRESS:
	case FORMAT_ADDRESS_GID:
	case FORMAT_ADDRESS_GUID:
	case FORMAT_ADDRESS_QPN:
		return attr && format_address(attr, field->format, value);
	default:
		return attr && format_integer(attr, field->format, value);
	}
}

const char *record_text(const struct record *record, int type, char value[VALUE_SIZE])
{
	const struct field field = { .attribute = type, .format = FORMAT_STRING };

	return record_format(record, &field, value) ? value : "";
}

bool record_begins(const struct record *record, int type, const char *text)
{
	char value[VALUE_SIZE];

	return *record_text(record, type, value) && !strncmp(value, text, strlen(text));
}

bool record_says(const struct record *record, int type, const char *text)
{
	char value[VALUE_SIZE];

	return !strcmp(record_text(record, type, value), text);
}
