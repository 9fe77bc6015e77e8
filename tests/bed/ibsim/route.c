// SPDX-License-Identifier: GPL-2.0
/* The routes to a port's LIDs: slowing and cutting them, and what is lost on the way. */
#include <linux/debugfs.h>
#include <linux/module.h>

#include "ibsim.h"

#define EVERY_SENDER	U64_MAX

static_assert(IBSIM_MAX_ADAPTERS <= BITS_PER_LONG_LONG);

/* What one write asks for. */
struct route_change {
	enum { ROUTE_OK, ROUTE_CUT, ROUTE_RATE } kind;
	u8 offset;
	u32 rate;
	u64 senders;
};

/* This is the slow half of ibsim_lost_on_the_way(). */
bool ibsim_way_is_barred(struct ibsim_port *from, struct ibsim_port *to, u16 dlid, u8 sl)
{
	const struct ibsim_route *route = ibsim_route_to(to, dlid);

	if (from == to)
		return false;
	if (ibsim_outbound_vl(from, sl) >= IBSIM_VLS ||
	    ibsim_inbound_vl(from, to, sl) >= IBSIM_VLS) {
		from->adapter->count.of[IBSIM_DROP_NO_LANE]++;
		return true;
	}
	if (!ibsim_is_cut(route, from))
		return false;
	to->adapter->count.of[IBSIM_DROP_CUT]++;
	return true;
}

bool ibsim_has_slowed_route(const struct ibsim_port *port)
{
	u32 i;

	for (i = 0; i < port->route_count; i++)
		if (port->routes[i] && port->routes[i]->rate)
			return true;
	return false;
}

void ibsim_end_cuts(struct ibsim_port *port)
{
	u32 i;

	for (i = 0; i < port->route_count; i++)
		if (port->routes[i])
			port->routes[i]->cut_for = 0;
}

static int parse_change(char *text, struct route_change *change)
{
	const char *what;
	u8 sender;

	if (kstrtou8(strsep(&text, " "), 0, &change->offset) ||
	    change->offset >= IBSIM_PORT_LIDS || !text)
		return -EINVAL;
	if (!strcmp(text, "ok")) {
		change->kind = ROUTE_OK;
		return 0;
	}
	if (!kstrtou32(text, 0, &change->rate)) {
		change->kind = ROUTE_RATE;
		return change->rate > IBSIM_MAX_TIMING ? -EINVAL : 0;
	}
	what = strsep(&text, " ");
	if (strcmp(what, "cut") ||
	    (text && (kstrtou8(text, 10, &sender) || sender >= IBSIM_MAX_ADAPTERS)))
		return -EINVAL;
	change->kind = ROUTE_CUT;
	change->senders = text ? BIT_ULL(sender) : EVERY_SENDER;
	return 0;
}

static void restore_route(struct ibsim_route *route)
{
	route->rate = 0;
	route->cut_for = 0;
}

static void add_route(struct ibsim_port *port, u8 offset, struct ibsim_route *route)
{
	ibsim_route_link_init(port, route);
	/* What is sent from now on must stay behind what is already on its way. */
	route->order = port->order;
	port->routes[offset] = route;
	port->route_count = max_t(u8, port->route_count, offset + 1);
}

static int change_route(struct ibsim_port *port, const struct route_change *change)
{
	struct ibsim_route *route, *spare = kzalloc(sizeof(*spare), GFP_KERNEL);

	if (!spare)
		return -ENOMEM;
	spin_lock_irq(&ibsim_lock);
	if (!port->routes[change->offset]) {
		add_route(port, change->offset, spare);
		spare = NULL;
	}
	route = port->routes[change->offset];
	if (change->kind == ROUTE_OK)
		restore_route(route);
	else if (change->kind == ROUTE_CUT)
		route->cut_for |= change->senders;
	else
		route->rate = change->rate;
	ibsim_timing_changed(port->adapter);
	spin_unlock_irq(&ibsim_lock);
	kfree(spare);
	return 0;
}

static void restore_routes(struct ibsim_port *port)
{
	u32 i;

	spin_lock_irq(&ibsim_lock);
	for (i = 0; i < port->route_count; i++)
		if (port->routes[i])
			restore_route(port->routes[i]);
	ibsim_timing_changed(port->adapter);
	spin_unlock_irq(&ibsim_lock);
}

static ssize_t route_write(struct file *file, const char __user *user, size_t count,
			   loff_t *position)
{
	struct route_change change = {};
	char text[32];
	int err;

	err = ibsim_read_command(text, sizeof(text), user, count);
	if (err)
		return err;
	if (!strcmp(text, "ok")) {
		restore_routes(file->private_data);
		return count;
	}
	if (parse_change(text, &change)) {
		pr_notice("%pD2 takes ok, or an offset below %d and then ok, cut, cut N or Mbit/s\n",
			  file, IBSIM_PORT_LIDS);
		return -EINVAL;
	}
	return change_route(file->private_data, &change) ?: count;
}

static const struct file_operations route_fops = {
	.owner = THIS_MODULE,
	.open = simple_open,
	.write = route_write,
};

void ibsim_route_add_file(struct ibsim_adapter *adapter)
{
	debugfs_create_file("route", 0200, adapter->dir, adapter->ports, &route_fops);
}

/* The port is off the switch, and nothing waits for its links. */
void ibsim_free_routes(struct ibsim_port *port)
{
	while (port->route_count) {
		kfree(port->routes[--port->route_count]);
		port->routes[port->route_count] = NULL;
	}
}
