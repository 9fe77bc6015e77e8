// SPDX-License-Identifier: GPL-2.0
/* Choosing peers by what people type: an address of any kind, a host name, or states. */
#include <arpa/inet.h>
#include <ctype.h>
#include <err.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>

#include "ipoibctl.h"

#define HEX_DIGITS	"0123456789abcdefABCDEF"
#define GUID_SIZE	8
#define GID_SIZE	16

struct key {
	bool is_ip;			/* otherwise it is the end of a link address */
	unsigned int zone;		/* the interface of an IPv6 address, or 0 */
	size_t size;
	uint8_t bytes[INFINIBAND_ALEN];
};

const char *const peer_states[] = {
	"no-path", "datagram", "connecting", "connected", "backing-off", NULL
};

static void add_key(struct selector *selector, struct key key, const void *bytes)
{
	memcpy(key.bytes, bytes, key.size);
	selector->keys = grow(selector->keys, selector->count, sizeof(key));
	selector->keys[selector->count++] = key;
}

/* Reads exactly @size bytes, with a colon after every @group of them, or with none if that is 0. */
static bool parse_groups(const char *text, uint8_t *bytes, size_t size, size_t group)
{
	for (size_t i = 0; i < size; i++, text += 2) {
		if (i && group && i % group == 0 && *text++ != ':')
			return false;
		if (strspn(text, HEX_DIGITS) < 2)
			return false;
		bytes[i] = strtoul((char []) { text[0], text[1], '\0' }, NULL, 16);
	}
	return !*text;
}

static bool parse_hex(const char *text, uint8_t *bytes, size_t size)
{
	return parse_groups(text, bytes, size, 0) || parse_groups(text, bytes, size, 1) ||
	       parse_groups(text, bytes, size, 2);
}

/* After 0x, leading zeros may be left out, as printf() does. */
static bool parse_guid(const char *text, uint8_t *bytes)
{
	uint64_t guid;
	size_t digits;

	if (strncasecmp(text, "0x", 2))
		return parse_hex(text, bytes, GUID_SIZE);

	text += 2;
	digits = strspn(text, HEX_DIGITS);
	if (!digits || digits > 2 * GUID_SIZE || text[digits])
		return parse_hex(text, bytes, GUID_SIZE);
	guid = htobe64(strtoull(text, NULL, 16));
	memcpy(bytes, &guid, sizeof(guid));
	return true;
}

static void add_ip_key(struct selector *selector, const struct sockaddr *ip, bool may_be_gid)
{
	const struct sockaddr_in6 *v6 = (const void *)ip;
	const struct sockaddr_in *v4 = (const void *)ip;
	struct key key = { .is_ip = true, .size = sizeof(v4->sin_addr) };

	if (ip->sa_family == AF_INET) {
		add_key(selector, key, &v4->sin_addr);
		return;
	}
	key.size = sizeof(v6->sin6_addr);
	key.zone = v6->sin6_scope_id;
	add_key(selector, key, &v6->sin6_addr);
	if (may_be_gid)
		add_key(selector, (struct key) { .size = GID_SIZE, .zone = key.zone },
			&v6->sin6_addr);
}

/* Returns 0, or getaddrinfo()'s error. */
static int add_resolved(struct selector *selector, const char *text, bool numeric)
{
	struct addrinfo hints = {
		.ai_socktype = SOCK_DGRAM, .ai_flags = numeric ? AI_NUMERICHOST : 0
	};
	struct addrinfo *found;
	int error = getaddrinfo(text, NULL, &hints, &found);

	if (error)
		return error;
	for (const struct addrinfo *each = found; each; each = each->ai_next)
		add_ip_key(selector, each->ai_addr, numeric);
	freeaddrinfo(found);
	return 0;
}

static void add_name(struct selector *selector, const char *name)
{
	int error = add_resolved(selector, name, false);

	if (error)
		errx(error == EAI_NONAME || error == EAI_NODATA ? EXIT_NO_PEER : EXIT_FAILURE,
		     "cannot resolve '%s': %s", name, gai_strerror(error));
}

/* A mistyped address must not be taken for a name, nor "10.1" for 10.0.0.1 as the resolver does. */
static bool may_be_name(const char *text)
{
	return text[strspn(text, "0123456789.")] && !strchr(text, ':') &&
	       strncasecmp(text, "0x", 2);
}

/* A GUID in eight groups is a valid IPv6 address too, so each reading that fits is kept. */
void selector_add(struct selector *selector, const char *text)
{
	size_t before = selector->count;
	uint8_t bytes[INFINIBAND_ALEN];

	if (parse_hex(text, bytes, INFINIBAND_ALEN))
		add_key(selector, (struct key) { .size = INFINIBAND_ALEN - 1 }, bytes + 1);
	if (parse_guid(text, bytes))
		add_key(selector, (struct key) { .size = GUID_SIZE }, bytes);
	if (strchr(text, ':') || inet_pton(AF_INET, text, bytes) > 0)
		add_resolved(selector, text, true);
	if (selector->count > before)
		return;

	if (!may_be_name(text))
		errx(EXIT_USAGE,
		     "'%s' is not an IP address, host name, GUID or link address\n" HINT, text);
	add_name(selector, text);
}

static bool key_matches(const struct key *key, const struct record *peer)
{
	const uint8_t *address = record_bytes(peer, IPOIB_A_ADDRESS, INFINIBAND_ALEN);
	unsigned int ifindex = record_number(peer, IPOIB_A_IFINDEX);
	const struct nlattr *ip = NULL;

	if (!address || (key->zone && key->zone != ifindex && key->zone != link_bond(ifindex)))
		return false;
	if (!key->is_ip)
		return !memcmp(address + INFINIBAND_ALEN - key->size, key->bytes, key->size);

	while ((ip = record_find(peer, OWN_A_IP, ip)))
		if (mnl_attr_get_payload_len(ip) == key->size &&
		    !memcmp(mnl_attr_get_payload(ip), key->bytes, key->size))
			return true;
	return false;
}

bool selector_matches(const struct selector *selector, const struct record *peer)
{
	for (size_t i = 0; i < selector->count; i++)
		if (key_matches(&selector->keys[i], peer))
			return true;
	return !selector->count;
}

struct records selector_ips(const struct selector *selector)
{
	struct records ips = {};

	for (size_t i = 0; i < selector->count; i++) {
		const struct key *key = &selector->keys[i];
		struct record record = {};

		if (!key->is_ip)
			continue;
		record_add(&record, OWN_A_IP, key->bytes, key->size);
		record_add_number(&record, IPOIB_A_IFINDEX, key->zone);
		records_add(&ips, record);
	}
	return ips;
}

static unsigned int parse_word(const char *word, int length, const char *const *words,
			       const char *what)
{
	char known[VALUE_SIZE], *end = known;

	for (size_t i = 0; words[i]; i++) {
		const char *name = words[i];
		int same = 0;

		while (same < length &&
		       name[same] == (word[same] == '_' ? '-' : tolower((unsigned char)word[same])))
			same++;
		if (same == length && !name[same])
			return 1U << i;
		end = stpcpy(stpcpy(end, !i ? "" : words[i + 1] ? ", " : " or "), name);
	}
	errx(EXIT_USAGE, "unknown %s '%.*s': use %s", what, length, word, known);
}

unsigned int parse_words(const char *list, const char *const *words, const char *what)
{
	unsigned int bits = 0;

	do {
		size_t length;

		list += strspn(list, " ");
		length = strcspn(list, ",");
		bits |= parse_word(list, length, words, what);
		list += length;
	} while (*list++);
	return bits;
}

bool state_matches(unsigned int states, const struct record *peer)
{
	for (size_t i = 0; peer_states[i]; i++)
		if (states & 1U << i && record_says(peer, IPOIB_A_STATE, peer_states[i]))
			return true;
	return !states;
}
