/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIBCTL_H
#define IPOIBCTL_H

#include <libmnl/libmnl.h>
#include <linux/ethtool.h>
#include <linux/if_infiniband.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/uapi.h"

#define BIT(number)		(1U << (number))
#define VALUE_SIZE		512
#define MAX_FIELDS		40
#define ADDRESS_GID_OFFSET	4
/* A peer that has been idle for longer, or an error that is older, is history. */
#define RECENT_MS		10000
/* The driver's longest wait between two attempts to connect, and the attempt itself. */
#define LONGEST_BACKOFF_MS	45000
#define HINT			"Try 'ipoibctl --help'."

enum exit_code {
	EXIT_USAGE = 2,
	EXIT_NO_DRIVER,
	EXIT_NO_INTERFACE,
	EXIT_NOT_OURS,
	EXIT_NO_PEER,
	EXIT_PROBLEMS,
};

/* What this program adds to a record. The driver's numbers will never get this far. */
enum own_attribute {
	OWN_A_IP = 0x3000,	/* 4 or 16 bytes, once for each of a peer's addresses */
	OWN_A_HOSTNAME,
	OWN_A_TIME,
	OWN_A_KIND,
	OWN_A_PROBLEM,
	OWN_A_ADVICE,
	OWN_A_RESULT,
	OWN_A_PEER,

	/* Between two surveys. Rates are for each second. */
	OWN_A_TX_RATE,
	OWN_A_RX_RATE,
	OWN_A_DROP_RATE,
	OWN_A_WAIT_PERCENT,
	OWN_A_EMPTY_RATE,
	OWN_A_RING_PERCENT,	/* in use, of an interface's fullest ring */
};

enum format {
	FORMAT_STRING,
	FORMAT_NUMBER,
	FORMAT_BOOL,
	FORMAT_PKEY,
	FORMAT_GBPS,		/* JSON keeps the driver's Mbit/s */
	FORMAT_AGE,		/* JSON keeps the driver's milliseconds */
	FORMAT_MBPS,		/* JSON keeps the bytes for each second */
	FORMAT_ADDRESS,
	FORMAT_ADDRESS_GID,
	FORMAT_ADDRESS_GUID,
	FORMAT_ADDRESS_QPN,
	FORMAT_CAPS,
	FORMAT_CONNECTIONS,	/* text shows their number */
	FORMAT_RINGS,		/* likewise */
	FORMAT_IPS,		/* text shows the first */
};

/* A list of fields ends with one that has no key. Text leaves out those without a label. */
struct field {
	const char *key;
	const char *label;
	int attribute;
	enum format format;
};

/* The attributes of one interface, peer, connection, group, event or finding. */
struct record {
	void *attributes;
	size_t size;
};

struct records {
	struct record *items;
	size_t count;
};

/* The peers that the user has named. With no keys, that is all. */
struct selector {
	struct key *keys;
	size_t count;
};

/* The command line. */
struct options {
	const char *interface;		/* NULL for all */
	const char *peer;		/* as typed */
	struct selector addresses;
	unsigned int states;		/* a bit for each that is wanted; 0 for all */
	unsigned int only, skip;	/* a bit for each check */
	unsigned long count;		/* 0 for no end */
	unsigned long lines;		/* 0 for as many as fit */
	unsigned long port;
	uint64_t every_us, wait_us;
	bool json;
	bool by_ip;
	bool resolve;
	bool connections;
};

struct driver {
	struct mnl_socket *socket;
	int family;			/* 0 if it is not loaded */
	unsigned int monitor_group;
};

struct counter {
	char name[ETH_GSTRING_LEN + 1];
	uint64_t value;
	uint64_t rate;			/* for each second, between two surveys */
};

struct counters {
	struct counter *items;
	size_t count;
};

/* One reading of the interfaces and their peers. */
struct survey {
	uint64_t at_us;
	struct records interfaces;
	struct counters *counters;	/* for each interface */
	struct records peers;
};

/* Every function below exits with a message if it fails, unless it returns an error. */

/* fields.c */
extern const struct field status_fields[], peer_fields[], connection_fields[], ring_fields[],
	group_fields[], event_fields[], finding_fields[], step_fields[], top_interface_fields[],
	top_peer_fields[], connection_row_fields[];
/* Copies the fields, without those that were not looked up. @shown is zeroed. */
void choose_fields(struct field *shown, const struct field *fields, bool ips, bool hostnames);

/* record.c */
void *allocated(void *memory);
/* Makes room for one more in an array that only this function has allocated. */
void *grow(void *items, size_t count, size_t size);
/* The attributes after a header of that size. They stay the message's. */
struct record record_in(const struct nlmsghdr *message, size_t header);
struct record record_copy(struct record record);
void record_add(struct record *record, int type, const void *data, size_t size);
void record_add_text(struct record *record, int type, const char *text);
void record_add_number(struct record *record, int type, uint64_t number);
void records_add(struct records *records, struct record record);
void records_sort(struct records *records, int (*compare)(const void *, const void *));
void records_free(struct records *records);
/* Moves @nest, which is zeroed at first, to the next nest of a type. False after the last. */
bool record_next_nest(const struct record *record, int type, struct record *nest);
/* The next attribute of a type, or the first if @after is NULL. */
const struct nlattr *record_find(const struct record *record, int type, const struct nlattr *after);
/* NULL unless there is one of exactly that size. */
const void *record_bytes(const struct record *record, int type, size_t size);
bool attribute_number(const struct nlattr *attr, uint64_t *number);
/* 0 if there is none. */
uint64_t record_number(const struct record *record, int type);

/* format.c. False, or "", if the record lacks the value. */
bool record_format(const struct record *record, const struct field *field, char value[VALUE_SIZE]);
const char *record_text(const struct record *record, int type, char value[VALUE_SIZE]);
bool record_says(const struct record *record, int type, const char *text);
bool record_begins(const struct record *record, int type, const char *text);
const char *format_ip(const struct nlattr *ip, char value[VALUE_SIZE]);
uint64_t address_guid(const uint8_t *address);
bool peer_offers_connections(const struct record *peer);

/* json.c, text.c */
void print_json(const struct records *records, const struct field *fields);
void print_json_array(const struct records *records, const struct field *fields, const char *comma);
void print_json_line(const struct record *record, const struct field *fields);
void print_table(const struct records *records, const struct field *fields);
void print_blocks(const struct records *records, const struct field *fields);
void print_line(const struct record *record, const struct field *fields);
const char *printable(char *text);
/* The length of the character at @text, or 0 if it is not valid UTF-8. */
int utf8_length(const unsigned char *text);
void flush_output(void);

/* netlink.c */
typedef void (*take_t)(const struct nlmsghdr *message, void *context);
struct mnl_socket *netlink_open(int protocol);
void netlink_join(struct mnl_socket *socket, unsigned int group);
/* Valid until the next request. */
struct nlmsghdr *netlink_request(int type, int flags);
/* Returns 0 or -errno. */
int netlink_exchange(struct mnl_socket *socket, const struct nlmsghdr *request, take_t take,
		     void *context);
/* Takes the next notification. Returns 0, -EAGAIN if there is none, or -ENOBUFS after a loss. */
int netlink_take_next(struct mnl_socket *socket, take_t take, void *context);
void netlink_dump_route(int type, size_t header, take_t take, void *context);

/* query.c */
struct driver driver_find(void);
const char *driver_absence(void);
/* Like driver_find(), but the driver must be loaded. */
struct driver driver_open(void);
unsigned int find_interface(const char *name);
/* @interface may be NULL, or a bond. */
struct records query(struct driver *driver, enum ipoib_genl_command command, const char *interface);
struct records query_again(struct driver *driver, enum ipoib_genl_command command,
			   const struct record *interface);
struct records query_peer(struct driver *driver, const struct record *interface,
			  const uint8_t *address);
/* Returns 0 or -errno. */
int driver_reset(struct driver *driver, const struct record *peer);

/* counters.c. An interface that has gone has none. */
struct counters counters_read(const struct record *interface);
const struct counter *counters_find(const struct counters *counters, const char *name);

/* survey.c */
uint64_t now_us(void);
void sleep_until(uint64_t us);
struct survey survey_begin(struct driver *driver, const char *interface, bool with_counters);
/* Adds the rates to @now, and frees @before. */
void survey_compare(struct survey *now, struct survey *before);
/* The result is a part of the survey's own list. */
struct records survey_peers_of(const struct survey *survey, const struct record *interface);
bool peer_has_recent_error(const struct record *peer);
uint64_t peer_trouble(const struct record *peer);
uint64_t peer_traffic(const struct record *peer);
/* Copies of the records with the highest scores, from the first down. A score of 0 has no rank. */
struct records peers_rank(const struct records *peers, uint64_t (*score)(const struct record *peer),
			  size_t most);

/* links.c */
void links_load(void);
void links_take(const struct nlmsghdr *message, void *unused);
bool link_is_infiniband(unsigned int ifindex);
/* 0 if it is in none. */
unsigned int link_bond(unsigned int ifindex);

/* neighbours.c. Loads the links too. */
void neighbours_load(void);
void neighbours_take(const struct nlmsghdr *message, void *unused);
/* The stack's neighbours that are in use and do not answer; with @before, only those of them. */
struct records neighbours_unanswered(const struct records *before);
void add_ips(struct record *peer);
void add_hostname(struct record *peer);

/* selector.c */
void selector_add(struct selector *selector, const char *text);
/* Call add_ips() first. */
bool selector_matches(const struct selector *selector, const struct record *peer);
/* A record for each IP address that the user has named, with its zone as the interface. */
struct records selector_ips(const struct selector *selector);
/* A bit for each word in the list. @words ends with NULL. */
unsigned int parse_words(const char *list, const char *const *words, const char *what);
extern const char *const peer_states[];
bool state_matches(unsigned int states, const struct record *peer);

/* peers.c, check.c */
struct records choose_peers(struct driver *driver, const struct options *options);
unsigned int parse_checks(const char *list);

/* The commands. Each returns the exit status. */
int run_peers(const struct options *options);
int run_reset(const struct options *options);
int run_monitor(const struct options *options);
int run_check(const struct options *options);
int run_top(const struct options *options);
int run_ping(const struct options *options);
int run_metrics(const struct options *options);

#endif
