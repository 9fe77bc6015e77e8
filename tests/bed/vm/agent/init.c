// SPDX-License-Identifier: GPL-2.0
/* The guest's first process: make a writable root from the host's, then start the agent. */
#include <err.h>
#include <fcntl.h>
#include <glob.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent.h"

#define NINEP "trans=virtio,version=9p2000.L,cache=loose,msize=512000"
#define OVERLAY "lowerdir=/programs:/host,upperdir=/rw/upper,workdir=/rw/work"

static void mount_at(const char *source, const char *dir, const char *type,
		     unsigned long flags, const char *options)
{
	mkdir(dir, 0755);
	if (mount(source, dir, type, flags, options))
		err(1, "init: mount %s", dir);
}

/* The names sort in dependency order. */
static void load_boot_modules(void)
{
	glob_t found;

	if (glob("/*.ko", 0, NULL, &found))
		return;
	for (size_t i = 0; i < found.gl_pathc; i++) {
		int fd = open(found.gl_pathv[i], O_RDONLY);

		if (syscall(SYS_finit_module, fd, "", 0))
			err(1, "init: load %s", found.gl_pathv[i]);
		close(fd);
	}
	globfree(&found);
}

static void enter_root(void)
{
	mount_at("host", "/host", "9p", MS_RDONLY, NINEP);
	mount_at("programs", "/programs", "9p", MS_RDONLY, NINEP);
	mount_at("modules", "/modules", "9p", MS_RDONLY, NINEP);
	mount_at("tmpfs", "/rw", "tmpfs", 0, NULL);
	mkdir("/rw/upper", 0755);
	mkdir("/rw/work", 0755);
	mkdir("/rw/modules-upper", 0755);
	mkdir("/rw/modules-work", 0755);
	mount_at("overlay", "/new", "overlay", 0, OVERLAY);
	mount_at("overlay", "/new/usr/lib/modules", "overlay", 0,
		 "lowerdir=/modules,upperdir=/rw/modules-upper,workdir=/rw/modules-work");
	if (chdir("/new") || mount(".", "/", NULL, MS_MOVE, NULL) || chroot(".") || chdir("/"))
		err(1, "init: enter the new root");
}

static void mount_kernel_file_systems(void)
{
	mount_at("proc", "/proc", "proc", 0, NULL);
	mount_at("sysfs", "/sys", "sysfs", 0, NULL);
	mount_at("debugfs", "/sys/kernel/debug", "debugfs", 0, NULL);
	mount_at("tracefs", "/sys/kernel/tracing", "tracefs", 0, NULL);
	mount_at("devtmpfs", "/dev", "devtmpfs", 0, NULL);
	mount_at("devpts", "/dev/pts", "devpts", 0, NULL);
	mount_at("tmpfs", "/dev/shm", "tmpfs", 0, NULL);
	mount_at("tmpfs", "/run", "tmpfs", 0, "mode=755");
	mount_at("tmpfs", "/run/netns", "tmpfs", 0, NULL);
	if (mount(NULL, "/", NULL, MS_REC | MS_SHARED, NULL) ||
	    symlink("/proc/self/fd", "/dev/fd") ||
	    symlink("fd/0", "/dev/stdin") || symlink("fd/1", "/dev/stdout") ||
	    symlink("fd/2", "/dev/stderr"))
		err(1, "init: prepare /dev");
}

int main(void)
{
	pid_t agent;

	load_boot_modules();
	enter_root();
	mount_kernel_file_systems();

	agent = fork();
	if (!agent) {
		serve();
		return 0;
	}
	/* Reap orphans. Returning panics the kernel, which ends QEMU. */
	while (wait(NULL) != agent)
		;
	return 1;
}
