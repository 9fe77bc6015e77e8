// SPDX-License-Identifier: GPL-2.0
/*
 * Usage: admin down INTERFACE | write FILE TEXT | insmod FILE
 * Times the one system call that does it, because ip(8) or insmod(8) can take longer to start than
 * that call takes. Prints the nanoseconds, and how many of them the fabric worked.
 */
#include <net/if.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "moment.h"

static long checked(long result, const char *what)
{
	if (result < 0)
		err(1, "%s", what);
	return result;
}

static void link_down(const char *name)
{
	int fd = socket(AF_INET, SOCK_DGRAM, 0);
	struct ifreq request = {};
	struct moment start;

	snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", name);
	checked(ioctl(fd, SIOCGIFFLAGS, &request), name);
	request.ifr_flags &= ~IFF_UP;
	start = moment();
	checked(ioctl(fd, SIOCSIFFLAGS, &request), name);
	report(start);
}

static void write_text(const char *path, const char *text)
{
	int fd = checked(open(path, O_WRONLY), path);
	struct moment start = moment();

	checked(write(fd, text, strlen(text)), path);
	report(start);
}

/* The file is read first, because it comes from outside the guest, whose clock then races. */
static void insmod(const char *path)
{
	int fd = checked(open(path, O_RDONLY), path);
	off_t size = lseek(fd, 0, SEEK_END);
	void *image = mmap(NULL, size, PROT_READ, MAP_PRIVATE | MAP_POPULATE, fd, 0);
	struct moment start = moment();

	checked(syscall(SYS_init_module, image, size, ""), path);
	report(start);
}

int main(int argc, char **argv)
{
	/* The first call faults in pages of this program. */
	moment();
	if (argc == 3 && !strcmp(argv[1], "down"))
		link_down(argv[2]);
	else if (argc == 4 && !strcmp(argv[1], "write"))
		write_text(argv[2], argv[3]);
	else if (argc == 3 && !strcmp(argv[1], "insmod"))
		insmod(argv[2]);
	else
		errx(2, "usage: admin down INTERFACE | write FILE TEXT | insmod FILE");
	return 0;
}
