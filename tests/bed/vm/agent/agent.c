// SPDX-License-Identifier: GPL-2.0
/*
 * Carries out the host's requests, each on its own thread so that none waits for another.
 * A request is a header, three strings (operation, network namespace, argument) and data.
 * It gets any number of output messages, then one DONE. channel.py is the other end.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <linux/netlink.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent.h"

#define CHUNK 16384

enum kind { DONE, STDOUT, STDERR, STARTED };

struct header {
	uint32_t id;
	uint32_t kind;
	int32_t value;
	uint32_t length;
};

struct request {
	uint32_t id;
	char *operation, *netns, *argument, *data;
	size_t size;
	char body[];
};

static int port;
/* Keeps each message on the port whole. */
static pthread_mutex_t port_lock = PTHREAD_MUTEX_INITIALIZER;

static void transfer(void *buffer, size_t size, bool out)
{
	while (size) {
		ssize_t done = out ? write(port, buffer, size) : read(port, buffer, size);

		if (done <= 0)
			err(1, "agent: the channel closed");
		buffer += done;
		size -= done;
	}
}

static void reply(const struct request *req, enum kind kind, int value, void *data, size_t size)
{
	struct header header = { req->id, kind, value, size };

	pthread_mutex_lock(&port_lock);
	transfer(&header, sizeof(header), true);
	transfer(data, size, true);
	pthread_mutex_unlock(&port_lock);
}

static int checked(long result)
{
	return result < 0 ? -errno : result;
}

/* Send on one read's worth of @fd. */
static int forward(const struct request *req, int fd, enum kind kind)
{
	char buffer[CHUNK];
	int size = checked(read(fd, buffer, sizeof(buffer)));

	if (size > 0)
		reply(req, kind, 0, buffer, size);
	return size;
}

static int do_read(const struct request *req)
{
	int result, fd = open(req->argument, O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		return -errno;
	do {
		result = forward(req, fd, STDOUT);
	} while (result > 0);
	close(fd);
	return result;
}

static int do_write(const struct request *req)
{
	int result, fd = open(req->argument, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0755);

	if (fd < 0)
		return -errno;
	result = checked(write(fd, req->data, req->size));
	close(fd);
	return result;
}

static int do_glob(const struct request *req)
{
	glob_t found;

	if (glob(req->argument, 0, NULL, &found))
		return 0;
	for (size_t i = 0; i < found.gl_pathc; i++)
		reply(req, STDOUT, 0, found.gl_pathv[i], strlen(found.gl_pathv[i]) + 1);
	globfree(&found);
	return 0;
}

static int do_insmod(const struct request *req)
{
	return checked(syscall(SYS_init_module, req->data, req->size, req->argument));
}

static int do_rmmod(const struct request *req)
{
	return checked(syscall(SYS_delete_module, req->argument, O_NONBLOCK));
}

/* The data is a signal's number, the argument a process group. */
static int do_kill(const struct request *req)
{
	return checked(killpg(atoi(req->argument), atoi(req->data)));
}

/* One rtnetlink message; the answer is the first that comes back. */
static int do_netlink(const struct request *req)
{
	int result, fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);

	if (fd < 0)
		return -errno;
	result = checked(send(fd, req->data, req->size, 0));
	if (result >= 0)
		result = forward(req, fd, STDOUT);
	close(fd);
	return result;
}

/* As "ip netns add" does it. Returns a descriptor, which "netns-del" takes as its data. */
static int do_netns_add(const struct request *req)
{
	const char *self = "/proc/thread-self/ns/net";
	int fd = open(req->argument, O_RDONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0);

	if (fd < 0)
		return -errno;
	close(fd);
	if (unshare(CLONE_NEWNET) || mount(self, req->argument, NULL, MS_BIND, NULL))
		return -errno;
	return checked(open(self, O_RDONLY | O_CLOEXEC));
}

static int do_netns_del(const struct request *req)
{
	close(atoi(req->data));
	return checked(umount2(req->argument, MNT_DETACH) ?: unlink(req->argument));
}

/* Start @argv in a session of its own, with @fds as its standard streams. */
static int spawn(char **argv, const int fds[3])
{
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	pid_t pid;
	int error;

	posix_spawn_file_actions_init(&actions);
	for (int i = 0; i < 3; i++)
		posix_spawn_file_actions_adddup2(&actions, fds[i], i);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
	error = posix_spawnp(&pid, argv[0], &actions, &attributes, argv, environ);
	posix_spawn_file_actions_destroy(&actions);
	return error ? -error : pid;
}

/* Forward output until @pid ends; a daemon that it left behind may keep the pipes open. */
static int follow(const struct request *req, pid_t pid, int out, int errors)
{
	struct pollfd fds[] = {
		{ syscall(SYS_pidfd_open, pid, 0), POLLIN },
		[STDOUT] = { out, POLLIN },
		[STDERR] = { errors, POLLIN },
	};
	int status;

	reply(req, STARTED, pid, NULL, 0);
	do {
		poll(fds, 3, -1);
		for (enum kind i = STDOUT; i <= STDERR; i++)
			if (fds[i].revents && forward(req, fds[i].fd, i) <= 0)
				fds[i].fd = -1;
	} while (!fds[0].revents || fds[STDOUT].revents || fds[STDERR].revents);
	close(fds[0].fd);
	waitpid(pid, &status, 0);
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

static char *next_string(char *string)
{
	return string + strlen(string) + 1;
}

/* The argument is a count. The data is that many words, then the standard input. */
static int do_run(const struct request *req)
{
	int count = atoi(req->argument), in, out[2], errors[2], result;
	char *argv[count + 1], *at = req->data;

	for (int i = 0; i < count; i++, at = next_string(at))
		argv[i] = at;
	argv[count] = NULL;

	in = memfd_create("stdin", MFD_CLOEXEC);
	if (pwrite(in, at, req->data + req->size - at, 0) < 0 ||
	    pipe2(out, O_CLOEXEC) || pipe2(errors, O_CLOEXEC))
		err(1, "agent: no streams for %s", argv[0]);
	result = spawn(argv, (int[]){ in, out[1], errors[1] });
	close(in);
	close(out[1]);
	close(errors[1]);
	if (result > 0)
		result = follow(req, result, out[0], errors[0]);
	close(out[0]);
	close(errors[0]);
	return result;
}

/* Sent once, before any command: the argument is the directory, the data is PATH. */
static int do_setup(const struct request *req)
{
	return checked(chdir(req->argument) ?: setenv("PATH", req->data, 1));
}

/* sysfs shows the interfaces of the namespace that mounted it. */
static int mount_own_sysfs(void)
{
	return checked(unshare(CLONE_NEWNS) ?:
		       mount(NULL, "/sys", NULL, MS_SLAVE, NULL) ?:
		       mount("sysfs", "/sys", "sysfs", 0, NULL) ?:
		       mount("debugfs", "/sys/kernel/debug", "debugfs", 0, NULL));
}

static int enter_netns(const struct request *req)
{
	int result, fd;

	if (!*req->netns)
		return 0;
	fd = open(req->netns, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return -errno;
	result = checked(setns(fd, CLONE_NEWNET));
	close(fd);
	if (!result && (!strcmp(req->operation, "run") || !strncmp(req->argument, "/sys", 4)))
		result = mount_own_sysfs();
	return result;
}

static int dispatch(const struct request *req)
{
	static const struct {
		const char *name;
		int (*handler)(const struct request *req);
	} operations[] = {
		{ "read", do_read }, { "write", do_write }, { "glob", do_glob },
		{ "insmod", do_insmod }, { "rmmod", do_rmmod }, { "netlink", do_netlink },
		{ "netns-add", do_netns_add }, { "netns-del", do_netns_del },
		{ "run", do_run }, { "kill", do_kill }, { "setup", do_setup }, { NULL },
	};

	for (int i = 0; operations[i].name; i++)
		if (!strcmp(operations[i].name, req->operation))
			return operations[i].handler(req);
	return -EOPNOTSUPP;
}

static void *handle(void *data)
{
	struct request *req = data;

	reply(req, DONE, enter_netns(req) ?: dispatch(req), NULL, 0);
	free(req);
	return NULL;
}

static struct request *receive(void)
{
	struct header header;
	struct request *req;

	transfer(&header, sizeof(header), false);
	req = calloc(1, sizeof(*req) + header.length + 1);
	if (!req)
		err(1, "agent: request of %u bytes", header.length);
	transfer(req->body, header.length, false);
	req->id = header.id;
	req->operation = req->body;
	req->netns = next_string(req->operation);
	req->argument = next_string(req->netns);
	req->data = next_string(req->argument);
	req->size = req->body + header.length - req->data;
	return req;
}

/* The port appears, and then connects, some time after its driver has loaded. */
static void open_port(void)
{
	struct header hello = { .id = 0, .kind = DONE };
	glob_t found;

	while (glob("/dev/vport*p1", 0, NULL, &found))
		usleep(10000);
	while ((port = open(found.gl_pathv[0], O_RDWR | O_CLOEXEC)) < 0)
		usleep(10000);
	/* A write waits for the connection, where a read would see the end of the file. */
	transfer(&hello, sizeof(hello), true);
}

void serve(void)
{
	pthread_attr_t detached;
	pthread_t thread;

	open_port();
	pthread_attr_init(&detached);
	pthread_attr_setdetachstate(&detached, PTHREAD_CREATE_DETACHED);
	pthread_attr_setstacksize(&detached, 256 * 1024);
	for (;;) {
		struct request *req = receive();

		/* Tests make allocations fail. */
		while (pthread_create(&thread, &detached, handle, req))
			usleep(10000);
	}
}
