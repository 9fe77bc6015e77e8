# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# The stand-in for a vendor's RDMA stack: the kernel's RDMA core and IPoIB driver, built outside the
# kernel, with those differences of NVIDIA's OFED that have stopped this driver.

# change FILE SED_SCRIPT: a later kernel source must not lose a difference in silence.
change() {
	local before

	before=$(cksum <"$1")
	sed -i -z -E "$2" "$1"
	[ "$(cksum <"$1")" != "$before" ] && return
	say "$1 no longer matches $2"
	exit 1
}

differ_as_ofed_does() {
	local last='s/(int rdma_init_netdev\([^;{]*\*netdev)\)/\1, int force_fail)/'
	local middle='s/(int ib_sa_path_rec_get\([^;{]*timeout_ms,)/\1 int retries,/'

	change include/rdma/ib_verbs.h 's/\nstruct ib_device_ops \{/&\nvoid *vendor_op;/'

	# OFED 5.8 has one more argument in each of two calls.
	change include/rdma/ib_verbs.h "$last"
	change verbs.c "$last"
	change verbs.c 's/(int force_fail\)[^}]*!device->ops.rdma_netdev_get_params)/\1 || force_fail/'
	change ipoib_main.c 's/(ipoib_setup_common, dev)\)/\1, 0)/'
	change include/rdma/ib_sa.h "$middle"
	change sa_query.c "$middle"
	change ipoib_main.c 's/1000, GFP_ATOMIC/1000, 0, GFP_ATOMIC/'

	# OFED leaves this out when it is built without on-demand paging.
	change device.c 's/INIT_WORK\(&device->unregistration_work, (\w+)\)/(void)\1/'

	# OFED's boot service knows its modules by their dependency on this one.
	cat >mlx_compat.c <<-EOF
		#include <linux/module.h>
		void mlx_backport_dependency_symbol(void);
		void mlx_backport_dependency_symbol(void) {}
		EXPORT_SYMBOL_GPL(mlx_backport_dependency_symbol);
		MODULE_LICENSE("GPL");
	EOF
	cat >>device.c <<-EOF
		void mlx_backport_dependency_symbol(void);
		static void *dependency __used = mlx_backport_dependency_symbol;
	EOF
}

# vendor_stack SOURCE
vendor_stack() {
	local drivers=$1/drivers/infiniband

	mkdir -p ofa/include/uapi
	cp -r "$1/include/rdma" ofa/include
	cp "$drivers"/core/*.[ch] "$drivers"/ulp/ipoib/*.[ch] ofa
	(cd ofa && differ_as_ofed_does)
	sed -i -E 's/(define TRACE_INCLUDE_PATH) .*/\1 ./' ofa/*_trace.h
	cat "$drivers"/{core,ulp/ipoib}/Makefile - >ofa/Kbuild <<-EOF
		obj-m := mlx_compat.o ib_core.o ib_cm.o ib_umad.o ib_ipoib.o
		LINUXINCLUDE := -I$PWD/ofa/include \$(LINUXINCLUDE) -I$PWD/ofa
	EOF
	say "building a stand-in for a vendor's RDMA stack: about a minute, once"
	make -s -j"$(nproc)" -C build M="$PWD/ofa" CONFIG_DEBUG_INFO= \
		CONFIG_DEBUG_INFO_BTF_MODULES= modules
}

# vendor_kernel SOURCE KERNEL_DIR: that kernel, with the stack installed over its own.
vendor_kernel() {
	cp -r "$2/release" "$2/modules" .
	ln -s "$2/build" "$2/vmlinux" .
	vendor_stack "$1"
	install -D -m 644 -t "modules/$(<release)/updates/ofa/infiniband" ofa/*.ko
	index_modules
}
