/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIBCTL_H
#define IPOIBCTL_H

#include <libmnl/libmnl.h>
#include <linux/if_infiniband.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/uapi.h"

#define VALUE_SIZE		512
#define MAX_FIELDS		32
#define ADDRESS_GID_OFFSET	4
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
};

enum format {
	FORMAT_STRING,
	FORMAT_NUMBER,
	FORMAT_BOOL,
	FORMAT_PKEY,
	FORMAT_GBPS,		/* JSON keeps the driver's Mbit/s */
	FORMAT_AGE,		/* JSON keeps the driver's milliseconds */
	FORMAT_ADDRESS,
	FORMAT_ADDRESS_GID,
	FORMAT_ADDRESS_GUID,
	FORMAT_ADDRESS_QPN,
	FORMAT_CAPS,
	FORMAT_CONNECTIONS,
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
	bool json;
	bool by_ip;
	bool resolve;
};

struct driver {
	struct mnl_socket *socket;
	int family;			/* 0 if it is not loaded */
	unsigned int monitor_group;
};

/* Every function below exits with a message if it fails, unless it returns an error. */

/* fields.c */
extern const struct field status_fields[], peer_fields[], connection_fields[], group_fields[],
	event_fields[], finding_fields[];

/* record.c */
void *allocated(void *memory);
/* Makes room for one more in an array that only this function has allocated. */
void *grow(void *items, size_t count, size_t size);
/* The attributes after a header of that size. They stay the message's. */
struct record record_in(const struct nlmsghdr *message, size_t header);
struct record record_copy(struct record record);
void record_add(struct record *record, int type, const void *data, size_t size);
void record_add_text(struct record *record, int type, const char *text);
void records_add(struct records *records, struct record record);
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
const char *format_ip(const struct nlattr *ip, char value[VALUE_SIZE]);
uint64_t address_guid(const uint8_t *address);

/* json.c, text.c */
void print_json(const struct records *records, const struct field *fields);
void print_json_line(const struct record *record, const struct field *fields);
void print_table(const struct records *records, const struct field *fields);
void print_blocks(const struct records *records, const struct field *fields);
void print_line(const struct record *record, const struct field *fields);
const char *printable(char *text);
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
/* Returns 0 or -errno. */
struct records query_again(struct driver *driver, enum ipoib_genl_command command,
			   const struct record *interface);
int driver_reset(struct driver *driver, const struct record *peer);

/* links.c */
void links_load(void);
void links_take(const struct nlmsghdr *message, void *unused);
bool link_is_infiniband(unsigned int ifindex);
/* 0 if it is in none. */
unsigned int link_bond(unsigned int ifindex);

/* neighbours.c. Loads the links too. */
void neighbours_load(void);
void neighbours_take(const struct nlmsghdr *message, void *unused);
void add_ips(struct record *peer);
void add_hostname(struct record *peer);

/* selector.c */
void selector_add(struct selector *selector, const char *text);
/* Call add_ips() first. */
bool selector_matches(const struct selector *selector, const struct record *peer);
unsigned int parse_states(const char *list);
bool state_matches(unsigned int states, const struct record *peer);

/* The commands: peers.c, monitor.c and check.c. Each returns the exit status. */
int run_peers(const struct options *options);
int run_reset(const struct options *options);
int run_monitor(const struct options *options);
int run_check(const struct options *options);

#endif
