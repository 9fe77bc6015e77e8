// SPDX-License-Identifier: GPL-2.0
/* Makes one system call whose Nth allocation fails, and prints whether it did and the errno. */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <net/if.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

static int open_or_exit(const char *path, int flags)
{
	int fd = open(path, flags);

	if (fd < 0)
		err(2, "%s", path);
	return fd;
}

static void arm(int control, const char *nth)
{
	if (write(control, nth, strlen(nth)) < 0)
		err(2, "cannot fail allocation %s", nth);
}

static int write_file(int control, const char *nth, const char *path, const char *text)
{
	int fd = open_or_exit(path, O_WRONLY);

	arm(control, nth);
	return write(fd, text, strlen(text)) < 0 ? errno : 0;
}

static int set_up(int control, const char *nth, const char *name)
{
	int fd = socket(AF_INET, SOCK_DGRAM, 0);
	struct ifreq request = {};

	snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", name);
	if (fd < 0 || ioctl(fd, SIOCGIFFLAGS, &request))
		err(2, "%s", name);
	request.ifr_flags |= IFF_UP;
	arm(control, nth);
	return ioctl(fd, SIOCSIFFLAGS, &request) ? errno : 0;
}

int main(int argc, char **argv)
{
	int error, control = open_or_exit("/proc/thread-self/fail-nth", O_RDWR);
	char left[16] = {};

	if (argc == 5 && !strcmp(argv[2], "write"))
		error = write_file(control, argv[1], argv[3], argv[4]);
	else if (argc == 4 && !strcmp(argv[2], "up"))
		error = set_up(control, argv[1], argv[3]);
	else
		errx(2, "usage: fail-nth N write PATH TEXT | fail-nth N up INTERFACE");

	if (pread(control, left, sizeof(left) - 1, 0) < 0)
		err(2, "cannot tell whether the allocation was reached");
	arm(control, "0");
	printf("{\"reached\": %s, \"errno\": %d}\n", strcmp(left, "0\n") ? "false" : "true", error);
	return 0;
}
