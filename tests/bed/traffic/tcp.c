// SPDX-License-Identifier: GPL-2.0
/* Checked TCP streams, one after another. */
#include <err.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "traffic.h"

static int open_stream(const union address *address)
{
	int fd = open_socket(address, SOCK_STREAM);
	struct tcp_md5sig key = {
		.tcpm_addr.ss_family = address->any.sa_family,
		.tcpm_flags = TCP_MD5SIG_FLAG_PREFIX,
	};

	if (!options.md5)
		return fd;
	key.tcpm_keylen = strnlen(options.md5, sizeof(key.tcpm_key));
	memcpy(key.tcpm_key, options.md5, key.tcpm_keylen);
	if (setsockopt(fd, IPPROTO_TCP, TCP_MD5SIG_EXT, &key, sizeof(key)))
		err(2, "md5");
	return fd;
}

static int open_pattern_file(void)
{
	int file = memfd_create("pattern", 0);

	if (file < 0 || write(file, pattern(0), PERIOD + MAX_CHUNK) != PERIOD + MAX_CHUNK)
		err(2, "the file to send");
	return file;
}

static ssize_t send_chunk(int fd, int file, long done)
{
	long left = options.bytes ? options.bytes - done : MAX_CHUNK;
	size_t size = left < MAX_CHUNK ? left : MAX_CHUNK;
	off_t offset = done % PERIOD;

	if (file >= 0)
		return sendfile(fd, file, &offset, size);
	return send(fd, pattern(offset), size, MSG_NOSIGNAL);
}

static bool send_stream(const union address *to, int file)
{
	int fd = open_stream(to);
	long done = 0;

	while (connect(fd, &to->any, sizeof(*to)) && errno != EISCONN)
		if (count_error() || !keep_going())
			return false;

	while ((!options.bytes || done < options.bytes) && keep_going()) {
		ssize_t sent = send_chunk(fd, file, done);

		if (sent < 0 && count_error())
			return false;
		if (sent > 0) {
			done += sent;
			tally.bytes += sent;
		}
		if (options.gap_us)
			usleep(options.gap_us);
	}
	close(fd);
	return !options.bytes || done == options.bytes;
}

bool tcp_send(void)
{
	int file = options.sendfile ? open_pattern_file() : -1;

	for (int i = 0; i < options.address_count; i++)
		if (!send_stream(&options.addresses[i], file))
			return false;
	return true;
}

static int open_listener(void)
{
	struct linger reset = { .l_onoff = 1 };
	int fd = open_stream(options.addresses);

	/* An orphaned socket would keep its out-of-order data, a driver's pages, for minutes. */
	if (setsockopt(fd, SOL_SOCKET, SO_LINGER, &reset, sizeof(reset)) ||
	    bind(fd, &options.addresses->any, sizeof(union address)) || listen(fd, SOMAXCONN))
		err(2, "listen on port %ld", options.port);
	announce_ready();
	return fd;
}

static bool receive_stream(int listener)
{
	static uint8_t buffer[MAX_CHUNK];
	long done = 0, start;
	int fd;

	while ((fd = accept(listener, NULL, NULL)) < 0)
		if (count_error() || !keep_going())
			return false;

	start = microseconds();
	while (keep_going()) {
		ssize_t size = recv(fd, buffer, sizeof(buffer), 0);

		if (!size || (size < 0 && count_error()))
			break;
		if (size < 0)
			continue;
		tally.corrupt += !!memcmp(buffer, pattern(done), size);
		tally.bytes += size;
		done += size;
	}
	tally.microseconds += microseconds() - start;
	close(fd);
	return !options.bytes || done == options.bytes;
}

bool tcp_receive(void)
{
	int listener = open_listener();
	long streams = 0;

	while (receive_stream(listener))
		if (++streams >= options.count)
			return true;
	return false;
}
