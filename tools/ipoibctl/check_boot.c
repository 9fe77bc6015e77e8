// SPDX-License-Identifier: GPL-2.0
/*
 * Checking which ib_ipoib the next boot would load: for the running kernel, and for the newest
 * one that is installed. modinfo is asked, because modules are often compressed.
 */
#include <err.h>
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

#define MODULES		"/lib/modules/"
/* Every release has had this MODULE_DESCRIPTION(). */
#define DESCRIPTION	"IP over InfiniBand, in datagram and connected mode"
#define NOT_RUN		127

struct module_file {
	char path[VALUE_SIZE];
	char version[VALUE_SIZE];
	char description[VALUE_SIZE];
};

static void become_modinfo(const char *release, int output)
{
	char *const words[] = { "modinfo", "-k", (char *)release, "ib_ipoib", NULL };

	/* Its complaint of a missing module is passed over with the other lines. */
	if (dup2(output, STDOUT_FILENO) >= 0 && dup2(output, STDERR_FILENO) >= 0) {
		execvp(words[0], words);
		/* A user's PATH often lacks it. */
		execv("/sbin/modinfo", words);
	}
	_exit(NOT_RUN);
}

static void take_value(const char *line, const char *key, char value[VALUE_SIZE])
{
	if (strncmp(line, key, strlen(key)))
		return;
	line += strlen(key);
	line += strspn(line, " ");
	snprintf(value, VALUE_SIZE, "%.*s", (int)strcspn(line, "\n"), line);
}

static void read_modinfo(int input, struct module_file *module)
{
	FILE *lines = allocated(fdopen(input, "r"));
	char line[VALUE_SIZE];

	while (fgets(line, sizeof(line), lines)) {
		take_value(line, "filename:", module->path);
		take_value(line, "version:", module->version);
		take_value(line, "description:", module->description);
	}
	fclose(lines);
}

/* False if modinfo cannot be run. */
static bool ask_modinfo(const char *release, struct module_file *module)
{
	int ends[2], status;
	pid_t child = pipe2(ends, O_CLOEXEC) ? -1 : fork();

	if (child < 0)
		err(EXIT_FAILURE, "cannot run modinfo");
	if (!child)
		become_modinfo(release, ends[1]);

	close(ends[1]);
	read_modinfo(ends[0], module);
	return waitpid(child, &status, 0) == child && WIFEXITED(status) &&
	       WEXITSTATUS(status) != NOT_RUN;
}

static void check_kernel(struct inspection *inspection, const char *release, const char *running)
{
	const struct finding install = {
		CHECK_NEXT_BOOT, WARNING, NULL,
		"Install this driver for that kernel, with its headers; see 'dkms status' and /etc/depmod.d. Then rebuild the initramfs.",
	};
	const struct finding reload = {
		CHECK_NEXT_BOOT, WARNING, NULL,
		"If that is the version you want, reload the module or reboot. If not, install the running one again.",
	};
	struct module_file module = {};

	if (!ask_modinfo(release, &module))
		warnx("cannot run modinfo, so the next boot of %s is not checked", release);
	else if (!*module.path)
		report(inspection, install, "the next boot of %s finds no ib_ipoib", release);
	else if (strcmp(module.description, DESCRIPTION))
		report(inspection, install, "the next boot of %s loads another driver: %s",
		       release, module.path);
	else if (*running && strcmp(module.version, running))
		report(inspection, reload,
		       "the next boot of %s loads version %s, but %s is running", release,
		       module.version, running);
}

/* A kernel that was removed can leave its directory behind. A container has none. */
void check_next_boot(struct inspection *inspection, const char *running)
{
	const char *newest;
	struct utsname host;
	glob_t kernels;

	if (!(inspection->wanted & BIT(CHECK_NEXT_BOOT)) || uname(&host) ||
	    glob(MODULES "*/kernel", GLOB_ONLYDIR, NULL, &kernels))
		return;

	newest = host.release;
	for (size_t i = 0; i < kernels.gl_pathc; i++) {
		char *release = kernels.gl_pathv[i] + strlen(MODULES);

		release[strcspn(release, "/")] = '\0';
		if (!strcmp(release, host.release))
			check_kernel(inspection, release, running);
		if (strverscmp(release, newest) > 0)
			newest = release;
	}
	if (newest != host.release)
		check_kernel(inspection, newest, running);
	globfree(&kernels);
}
