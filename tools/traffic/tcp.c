// SPDX-License-Identifier: GPL-2.0
/* One checked TCP stream. */
#include <err.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "traffic.h"

static int open_stream(void)
{
	int fd = open_socket(options.addresses, SOCK_STREAM);
	struct tcp_md5sig key = {
		.tcpm_addr.ss_family = options.addresses->any.sa_family,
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

static bool more_to_send(void)
{
	return !options.bytes || tally.bytes < options.bytes;
}

static int open_pattern_file(void)
{
	int file = memfd_create("pattern", 0);

	if (file < 0 || write(file, pattern(0), PERIOD + MAX_CHUNK) != PERIOD + MAX_CHUNK)
		err(2, "the file to send");
	return file;
}

static ssize_t send_chunk(int fd, int file)
{
	long left = options.bytes ? options.bytes - tally.bytes : MAX_CHUNK;
	size_t size = left < MAX_CHUNK ? left : MAX_CHUNK;
	off_t offset = tally.bytes % PERIOD;

	if (file >= 0)
		return sendfile(fd, file, &offset, size);
	return send(fd, pattern(offset), size, MSG_NOSIGNAL);
}

bool tcp_send(void)
{
	int fd = open_stream(), file = options.sendfile ? open_pattern_file() : -1;

	while (connect(fd, &options.addresses->any, sizeof(union address)) && errno != EISCONN)
		if (count_error() || !keep_going())
			return false;

	while (more_to_send() && keep_going()) {
		ssize_t sent = send_chunk(fd, file);

		if (sent >= 0)
			tally.bytes += sent;
		else if (count_error())
			return false;
		if (options.gap_us)
			usleep(options.gap_us);
	}
	return !options.bytes || !more_to_send();
}

static int accept_stream(void)
{
	int fd, listener = open_stream();

	if (bind(listener, &options.addresses->any, sizeof(union address)) || listen(listener, 1))
		err(2, "listen on port %ld", options.port);
	announce_ready();
	do {
		fd = accept(listener, NULL, NULL);
	} while (fd < 0 && !count_error() && keep_going());
	close(listener);
	return fd;
}

bool tcp_receive(void)
{
	static uint8_t buffer[MAX_CHUNK];
	int fd = accept_stream();

	while (fd >= 0 && keep_going()) {
		ssize_t size = recv(fd, buffer, sizeof(buffer), 0);

		if (!size || (size < 0 && count_error()))
			break;
		if (size < 0)
			continue;
		tally.corrupt += !!memcmp(buffer, pattern(tally.bytes), size);
		tally.bytes += size;
	}
	return fd >= 0 && (!options.bytes || tally.bytes == options.bytes);
}
