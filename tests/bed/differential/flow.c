// SPDX-License-Identifier: GPL-2.0
/*
 * The two ends of a flow. Receivers discard the payload unread, because all hosts share one CPU.
 * It is tests/bed/traffic that checks every byte.
 */
#include <err.h>
#include <linux/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "play.h"

/* A datagram that finds its socket full is not lost by the driver, so that must never happen. */
#define RECEIVE_BUFFER	(512 << 20)

struct header {
	long sequence, sent_at;
};

static char payload[MAX_SIZE];

static void set_option(int fd, int level, int name, int value)
{
	if (setsockopt(fd, level, name, &value, sizeof(value)))
		err(2, "socket option %d at level %d", name, level);
}

static int open_socket(const struct flow *flow)
{
	int fd = socket(AF_INET, flow->kind == DATAGRAMS ? SOCK_DGRAM : SOCK_STREAM, 0);
	struct linger reset = { .l_onoff = 1 };

	/* A stream that was cut short must not go on sending in the next round. */
	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_LINGER, &reset, sizeof(reset)))
		err(2, "socket");
	if (flow->kind == REQUESTS)
		set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
	set_option(fd, SOL_SOCKET, SO_PRIORITY, flow->priority);
	return fd;
}

void flow_open(struct flow *flow)
{
	long least = flow->kind == DATAGRAMS ? sizeof(struct header) : 1;

	if (flow->size < least || flow->size > MAX_SIZE || !flow->count || !flow->burst)
		errx(2, "a flow needs a count, a burst, and a size from %ld to %d",
		     least, MAX_SIZE);
	flow->fd = open_socket(flow);
	if (flow->sndbuf)
		set_option(flow->fd, SOL_SOCKET, SO_SNDBUFFORCE, flow->sndbuf);
}

void leg_open(struct leg *leg)
{
	struct sockaddr_in any = { AF_INET };
	socklen_t size = sizeof(any);

	leg->fd = open_socket(leg->flow);
	leg->accepted = -1;
	leg->latencies = calloc(leg->flow->count, sizeof(long));
	if (!leg->latencies || bind(leg->fd, (void *)&any, size) ||
	    getsockname(leg->fd, (void *)&any, &size))
		err(2, "a receiver");
	leg->address.sin_port = any.sin_port;
	if (leg->flow->kind == DATAGRAMS)
		set_option(leg->fd, SOL_SOCKET, SO_RCVBUFFORCE, RECEIVE_BUFFER);
	else if (listen(leg->fd, 1))
		err(2, "listen");
}

static void count_arrival(struct leg *leg)
{
	long now = round_now(), silence = leg->received ? now - leg->last_arrival : 0;

	if (silence > leg->longest_silence) {
		leg->second_silence = leg->longest_silence;
		leg->longest_silence = silence;
	} else if (silence > leg->second_silence) {
		leg->second_silence = silence;
	}
	leg->last_arrival = now;
	leg->received++;
	progress += !leg->flow->background;
}

static bool put_message(int fd, long size)
{
	return send(fd, payload, size, 0) == size;
}

static bool get_message(int fd, long size)
{
	return recv(fd, payload, size, MSG_WAITALL | MSG_TRUNC) == size && !stopping;
}

static bool put_from_file(int fd, int file, long size)
{
	for (off_t offset = 0; offset < size;)
		if (sendfile(fd, file, &offset, size - offset) <= 0)
			return false;
	return true;
}

/* A sender that was held up catches up afterwards, as one with a clock of its own would. */
static bool wait_for_turn(const struct flow *flow, long message)
{
	if (flow->gap_us && message % flow->burst == 0)
		round_sleep_until(flow->start_us + message / flow->burst * flow->gap_us);
	return !stopping;
}

static void send_datagrams(struct flow *flow)
{
	struct header header;
	struct iovec parts[] = {
		{ &header, sizeof(header) }, { payload, flow->size - sizeof(header) },
	};
	struct msghdr message = { .msg_iov = parts, .msg_iovlen = 2 };

	for (long n = 0; n < flow->count && wait_for_turn(flow, n); n++) {
		for (struct leg *leg = flow->legs; leg < flow->legs + flow->leg_count; leg++) {
			if (!flow->connected) {
				message.msg_name = &leg->address;
				message.msg_namelen = sizeof(leg->address);
			}
			header = (struct header){ n, round_now() };
			leg->sent += sendmsg(flow->fd, &message, 0) > 0;
			progress += !flow->background;
		}
	}
}

static void send_stream(struct flow *flow)
{
	int file = flow->sendfile ? memfd_create("payload", 0) : -1;

	if (flow->sendfile && write(file, payload, flow->size) != flow->size)
		err(2, "the file to send");
	while (flow->legs->sent < flow->count && wait_for_turn(flow, flow->legs->sent) &&
	       (flow->sendfile ? put_from_file(flow->fd, file, flow->size) :
				 put_message(flow->fd, flow->size)))
		flow->legs->sent++;
	if (flow->sendfile)
		close(file);
}

static void send_requests(struct flow *flow)
{
	struct leg *leg = flow->legs;

	while (leg->sent < flow->count) {
		long asked;

		if (flow->gap_us)
			round_sleep_until(round_now() + flow->gap_us);
		asked = round_now();
		leg->sent++;
		if (!put_message(flow->fd, flow->size) || !get_message(flow->fd, flow->size))
			return;
		leg->latencies[leg->received] = round_now() - asked + 1;
		count_arrival(leg);
	}
}

void flow_send(struct flow *flow)
{
	if (stopping)
		return;
	if ((flow->kind != DATAGRAMS || flow->connected) &&
	    connect(flow->fd, (void *)&flow->legs->address, sizeof(flow->legs->address)))
		return;
	if (flow->kind == DATAGRAMS)
		send_datagrams(flow);
	else if (flow->kind == STREAM)
		send_stream(flow);
	else
		send_requests(flow);
}

static void receive_datagrams(struct leg *leg)
{
	struct header header;
	long newest = -1;

	while (leg->received < leg->flow->count && !stopping) {
		if (recv(leg->fd, &header, sizeof(header), MSG_TRUNC) != leg->flow->size ||
		    header.sequence < 0 || header.sequence >= leg->flow->count)
			continue;
		/* A duplicate counts as out of order, and not as received. */
		if (header.sequence <= newest)
			leg->reordered++;
		else
			newest = header.sequence;
		if (leg->latencies[header.sequence])
			continue;
		leg->latencies[header.sequence] = round_now() - header.sent_at + 1;
		count_arrival(leg);
	}
}

/*
 * A reader takes all that has come. TCP does not grow the window of one that leaves most of each
 * burst unread, and whether that happens depends on a segment more or less.
 */
static void receive_stream(struct leg *leg)
{
	long bytes = 0;

	while (leg->received < leg->flow->count) {
		long got = recv(leg->accepted, payload, sizeof(payload), MSG_TRUNC);

		if (got <= 0 || stopping)
			return;
		for (bytes += got; bytes >= leg->flow->size; bytes -= leg->flow->size)
			count_arrival(leg);
	}
}

void leg_receive(struct leg *leg)
{
	struct flow *flow = leg->flow;

	if (flow->kind == DATAGRAMS) {
		receive_datagrams(leg);
		return;
	}
	leg->accepted = accept(leg->fd, NULL, NULL);
	if (flow->kind == STREAM) {
		receive_stream(leg);
		return;
	}
	for (long n = 0; n < flow->count; n++)
		if (!get_message(leg->accepted, flow->size) ||
		    !put_message(leg->accepted, flow->size))
			return;
}

/* TCP hides a loss or a reordering from its user, but counts the segments that came early. */
static void count_repairs(struct leg *leg, int fd)
{
	struct tcp_info info = {};
	socklen_t size = sizeof(info);

	if (getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &size))
		return;
	leg->reordered += info.tcpi_rcv_ooopack;
	leg->retransmitted += info.tcpi_total_retrans;
}

/* Shutting a socket down wakes the thread that waits on it. */
void flow_close(struct flow *flow)
{
	count_repairs(flow->legs, flow->fd);
	count_repairs(flow->legs, flow->legs->accepted);
	shutdown(flow->fd, SHUT_RDWR);
	pthread_join(flow->sender, NULL);
	for (struct leg *leg = flow->legs; leg < flow->legs + flow->leg_count; leg++) {
		shutdown(leg->fd, SHUT_RDWR);
		shutdown(leg->accepted, SHUT_RDWR);
		pthread_join(leg->receiver, NULL);
		close(leg->fd);
		close(leg->accepted);
	}
	close(flow->fd);
}

static int descending(const void *one, const void *other)
{
	long a = *(const long *)one, b = *(const long *)other;

	return (a < b) - (a > b);
}

void leg_report(struct leg *leg)
{
	if (leg->flow->kind != STREAM)
		qsort(leg->latencies, leg->flow->count, sizeof(long), descending);
	printf("{\"sent\": %ld, \"received\": %ld, \"reordered\": %ld, \"retransmitted\": %ld, ",
	       leg->sent, leg->received, leg->reordered, leg->retransmitted);
	printf("\"elapsed_us\": %ld, \"median_us\": %ld, \"worst_us\": %ld, ",
	       leg->received ? leg->last_arrival - leg->flow->start_us : 0,
	       leg->latencies[leg->received / 2], leg->latencies[0]);
	printf("\"longest_silence_us\": %ld, \"second_silence_us\": %ld}\n",
	       leg->longest_silence, leg->second_silence);
}
