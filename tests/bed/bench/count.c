// SPDX-License-Identifier: GPL-2.0
/*
 * A QEMU plugin that counts instructions by the address of their block. Its one argument is
 * "table=FILE". It maps that file, so that profile.py can read the counts while the guest runs.
 */
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "count.h"

#define BLOCKS		0x100000
/* Every block below the kernel counts at this address. */
#define PROGRAMS	1
#define UNUSED		__attribute__((unused))

int qemu_plugin_version = 1;

static struct entry {
	uint64_t address, instructions;
} *table;

static void count_block(uint64_t id UNUSED, void *block)
{
	uint64_t address = qemu_plugin_tb_vaddr(block), slot;

	if ((int64_t)address >= 0)
		address = PROGRAMS;
	slot = (address * 0x61c8864680b583ebULL >> 32) % BLOCKS;
	while (table[slot].address && table[slot].address != address)
		slot = (slot + 1) % BLOCKS;
	table[slot].address = address;
	qemu_plugin_register_vcpu_tb_exec_inline(block, 0, &table[slot].instructions,
						 qemu_plugin_tb_n_insns(block));
}

int qemu_plugin_install(uint64_t id, const void *info UNUSED, int argc, char **argv)
{
	int fd = argc == 1 ? open(argv[0] + strlen("table="), O_RDWR) : -1;

	if (fd < 0 || ftruncate(fd, BLOCKS * sizeof(*table)))
		return -1;
	table = mmap(NULL, BLOCKS * sizeof(*table), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	close(fd);
	if (table == MAP_FAILED)
		return -1;
	qemu_plugin_register_vcpu_tb_trans_cb(id, count_block);
	return 0;
}
