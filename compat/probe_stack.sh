#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
#
# Usage: probe_stack.sh KERNEL [DIR]
# Prints the tree of the vendor's RDMA stack that this kernel release loads, or nothing if it loads
# its own RDMA core. Fails, and says why, if a build could be for the wrong core.
# With DIR, prints that directory, with the right release in the place of @KERNEL@.
#
# NVIDIA's OFED names a tree after the kernel that it was built for. On RHEL its modules are linked
# into later kernels too, so the release to look for is the one that ib_core itself records.
# The link "default" is not followed, because it may lead to another kernel's tree.
set -eu
PATH=$PATH:/usr/sbin:/sbin
kernel=$1
roots='/usr/src/ofa_kernel /usr/src/ofa_kernel-dkms'
arch=${UTS_MACHINE:-$(uname -m)}

stop() {
	echo "$*" >&2
	exit 1
}

release=$kernel
core=$(modinfo -k "$kernel" -n ib_core 2>/dev/null) || core=
case $core in
"") owner=unknown ;;
*/kernel/drivers/* | "(builtin)") owner=kernel ;;
*)
	owner=vendor
	release=$(modinfo -F vermagic "$core" | cut -d' ' -f1)
	;;
esac

if [ $# = 2 ]; then
	tree=$(echo "$2" | sed "s/@KERNEL@/$release/g")
	[ -e "$tree" ] || tree=$(echo "$2" | sed "s/@KERNEL@/$kernel/g")
	echo "$tree"
	exit
fi

for name in "$arch/$release" "$release"; do
	for root in $roots; do
		[ -e "$root/$name/Module.symvers" ] || continue
		echo "$root/$name"
		exit
	done
done

case $owner in
vendor)
	stop "$core is a vendor's: install that stack's headers for $release, or set OFA_DIR"
	;;
unknown)
	for root in $roots; do
		for file in "$root/$arch"/*/Module.symvers "$root"/*/Module.symvers; do
			[ ! -e "$file" ] || stop "cannot tell which RDMA core $kernel loads:" \
				"set OFA_DIR to a tree such as ${file%/*}, or to none"
		done
	done
	;;
esac
