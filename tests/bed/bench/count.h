/* SPDX-License-Identifier: GPL-2.0 */
/* What count.c needs of version 1 of QEMU's plugin interface, for which Debian ships no header. */
#ifndef COUNT_H
#define COUNT_H

#include <stddef.h>
#include <stdint.h>

int qemu_plugin_install(uint64_t id, const void *info, int argc, char **argv);
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, void (*call)(uint64_t id, void *block));
void qemu_plugin_register_vcpu_tb_exec_inline(void *block, int operation, void *sum, uint64_t add);
size_t qemu_plugin_tb_n_insns(const void *block);
uint64_t qemu_plugin_tb_vaddr(const void *block);

#endif
