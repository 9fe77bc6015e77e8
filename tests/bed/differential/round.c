// SPDX-License-Identifier: GPL-2.0
/* A round is a set of flows that start together. Each end of a flow has a thread. */
#include <err.h>
#include <errno.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#include "play.h"

#define STACK_SIZE	(128 << 10)
/* In this time every thread reaches the call in which it waits. */
#define SETTLE_US	10000

volatile bool stopping;
volatile long progress;

static struct flow *flows, **last_flow = &flows;
static long epoch;
/* Every thread of a flow that is not in the background posts this as it ends. */
static sem_t ended;

long round_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000 + now.tv_nsec / 1000 - epoch;
}

static struct timespec moment(long us)
{
	return (struct timespec){ (epoch + us) / 1000000, (epoch + us) % 1000000 * 1000 };
}

void round_sleep_until(long us)
{
	struct timespec until = moment(us);

	clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
}

static long *flow_option(struct flow *flow, const char *name)
{
	const struct {
		const char *name;
		long *value;
	} options[] = {
		{ "size", &flow->size }, { "count", &flow->count }, { "burst", &flow->burst },
		{ "start_us", &flow->start_us }, { "gap_us", &flow->gap_us },
		{ "connected", &flow->connected }, { "priority", &flow->priority },
		{ "sndbuf", &flow->sndbuf }, { "sendfile", &flow->sendfile },
		{ "background", &flow->background }, { NULL },
	};

	for (int i = 0; options[i].name; i++)
		if (!strcmp(name, options[i].name))
			return options[i].value;
	errx(2, "a flow has no option %s", name);
}

/* This leaves the caller in the namespace of the flow's last destination. */
void round_add_flow(enum kind kind, char **words)
{
	struct flow *flow = calloc(1, sizeof(*flow));

	if (!flow)
		err(2, "a flow");
	flow->kind = kind;
	flow->burst = 1;
	for (; *words && strchr(*words, '='); words++) {
		char *value = *words, *name = strsep(&value, "=");

		*flow_option(flow, name) = parse_number(value);
	}
	flow_open(flow);

	for (; *words; words++) {
		char *address = *words, *netns = strsep(&address, "@");
		struct leg *leg = &flow->legs[flow->leg_count];

		if (!address)
			errx(2, "%s is not NETNS@ADDRESS", netns);
		if (++flow->leg_count > (kind == DATAGRAMS && !flow->connected ? MAX_LEGS : 1))
			errx(2, "a flow has too many destinations");
		leg->flow = flow;
		leg->address = parse_address(address);
		enter(netns);
		leg_open(leg);
	}
	if (!flow->leg_count)
		errx(2, "a flow has no destination");
	*last_flow = flow;
	last_flow = &flow->next;
}

static void *sender(void *data)
{
	struct flow *flow = data;

	prctl(PR_SET_TIMERSLACK, 1);
	round_sleep_until(flow->start_us);
	flow_send(flow);
	if (!flow->background)
		sem_post(&ended);
	return NULL;
}

static void *receiver(void *data)
{
	struct leg *leg = data;

	leg_receive(leg);
	if (!leg->flow->background)
		sem_post(&ended);
	return NULL;
}

static void start_thread(pthread_t *thread, void *(*body)(void *), void *data)
{
	pthread_attr_t attributes;

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_SIZE);
	errno = pthread_create(thread, &attributes, body, data);
	if (errno)
		err(2, "a thread");
}

void round_start(void)
{
	long settle_us = SETTLE_US;

	for (struct flow *flow = flows; flow; flow = flow->next)
		settle_us += 500 * flow->leg_count;
	sem_init(&ended, 0, 0);
	stopping = false;
	epoch += round_now() + settle_us;
	for (struct flow *flow = flows; flow; flow = flow->next) {
		for (int i = 0; i < flow->leg_count; i++)
			start_thread(&flow->legs[i].receiver, receiver, &flow->legs[i]);
		start_thread(&flow->sender, sender, flow);
	}
}

static void wait_for_flows(long patience_us)
{
	int running = 0;

	for (struct flow *flow = flows; flow; flow = flow->next)
		running += flow->background ? 0 : 1 + flow->leg_count;
	while (running) {
		struct timespec until = moment(round_now() + patience_us);
		long before = progress;

		if (!sem_clockwait(&ended, CLOCK_MONOTONIC, &until))
			running--;
		else if (progress == before)
			break;
	}
}

void round_finish(long patience_us)
{
	wait_for_flows(patience_us);
	stopping = true;
	while (flows) {
		struct flow *flow = flows;

		flow_close(flow);
		for (int i = 0; i < flow->leg_count; i++) {
			leg_report(&flow->legs[i]);
			free(flow->legs[i].latencies);
		}
		flows = flow->next;
		free(flow);
	}
	last_flow = &flows;
}
