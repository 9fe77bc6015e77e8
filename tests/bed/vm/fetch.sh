#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# fetch.sh ITEM DIR [ARG...]: fill one cache directory. The caller holds its lock.
#
# A kernel's directory ends up with: release, build (its KDIR), vmlinux and modules/RELEASE if it
# is to boot, toolchain (a root to compile in) if the host's compiler will not do, and ofa if it
# has a vendor's RDMA stack.
set -euo pipefail
here=$(dirname "$(readlink -f "$0")")
# shellcheck source=tests/bed/vm/fetch-lib.sh
. "$here/fetch-lib.sh"
# shellcheck source=tests/bed/vm/fetch-vendor.sh
. "$here/fetch-vendor.sh"
PATH=/usr/sbin:/usr/bin:/sbin:/bin
export LC_ALL=C

BOOKWORM=(bookworm bookworm-security)
# The parts of a distribution kernel that a guest can use.
WANTED_MODULES='/kernel/(lib|crypto|fs/(9p|netfs|fscache|overlayfs|configfs)'
WANTED_MODULES+='|net/(9p|802|8021q|bridge|core|ipv4|ipv6|llc|netfilter|sched|tls|xfrm)'
WANTED_MODULES+='|fs/(nfs|nfsd|nfs_common|lockd)|net/(sunrpc|dns_resolver)'
WANTED_MODULES+='|drivers/(virtio|infiniband/(core|sw/rdmavt|ulp/ipoib)|net/bonding))/'
WANTED_MODULES+='|/(mlx5_core|mlx5_ib|mlxfw|psample|pci-hyperv-intf|ptp|pps_core)\.ko'
WANTED_MODULES+='|/(virtio_console|veth|dummy|tun|tap|macvlan|netconsole|vxlan|geneve)\.ko'
WANTED_MODULES+='|/(wireguard|(chacha|poly1305|curve25519)-x86_64)\.ko'

# extract_elf BZIMAGE ELF: the boot header says where the compressed kernel is.
extract_elf() {
	local sectors offset length unpacker

	sectors=$(od -An -tu1 -j $((0x1f1)) -N1 "$1")
	read -r offset length < <(od -An -tu4 -j $((0x248)) -N8 "$1")
	dd if="$1" of="$2.packed" iflag=skip_bytes,count_bytes bs=1M status=none \
		skip=$(((sectors + 1) * 512 + offset)) count=$((length - 4))
	case $(od -An -tx1 -N1 "$2.packed") in
	" fd") unpacker=xz ;;
	" 28") unpacker=zstd ;;
	*) unpacker=gzip ;;
	esac
	"$unpacker" -dc <"$2.packed" >"$2"
	rm "$2.packed"
}

index_modules() {
	ln -sfn "$PWD/build" "modules/$(<release)/build"
	mkdir -p lib
	ln -sfn ../modules lib/modules
	depmod -b . "$(<release)"
}

# Unpacking a module and checking its BTF take seconds under emulation: do without both.
keep_wanted_modules() {
	local from=$1 to module

	to=$PWD/modules/$(<release)
	mkdir -p "$to"
	cp "$from"/modules.{builtin,builtin.modinfo,order} "$to"
	(cd "$from" && find . -name '*.ko*' | grep -E "$WANTED_MODULES" |
		xargs cp --parents -t "$to")
	find "$to" -name '*.ko.xz' -exec xz -d {} +
	find "$to" -name '*.ko' | while read -r module; do
		"${tool_prefix}objcopy" -R .BTF -R .BTF.base "$module"
	done
	index_modules
}

# debian_headers META
debian_headers() {
	local headers parts kbuild

	headers=$(depends_on "$1" '^linux-headers-')
	mapfile -t parts < <(depends_on "$headers" '^linux-(headers|base)-')
	kbuild=$(depends_on "$headers" '^linux-kbuild-')
	usr_merged packages
	unpack "$PWD/packages" "$headers" "${parts[@]}"
	# It holds programs, which have to run on the host.
	if [ -n "$tool_prefix" ]; then
		(unset APT_CONFIG && unpack "$PWD/packages" "$kbuild")
	else
		unpack "$PWD/packages" "$kbuild"
	fi
	echo "${headers#linux-headers-}" >release
	ln -sfn "packages/usr/src/$headers" build
	sed -i -E "s|([ =])/usr/src/|\1$PWD/packages/usr/src/|" build/Makefile
}

# debian_kernel HEADERS_META IMAGE_PREFIX...
debian_kernel() {
	local release image prefixes=("${@:2}")

	debian_headers "$1"
	release=$(<release)
	unpack "$PWD/packages" "${prefixes[@]/%/-$release}"
	# The headers have files of such names too.
	image=$(find packages -type f -name 'vmlinu[xz]*' ! -path 'packages/usr/src/*')
	if [ -n "$tool_prefix" ]; then
		cp "$image" vmlinux
	else
		extract_elf "$image" vmlinux
	fi
	keep_wanted_modules "packages/usr/lib/modules/$release"
	rm -rf packages/boot "packages/usr/lib/modules/$release/kernel"
}

backports_kernel() {
	local compiler

	use_suites amd64 trixie trixie-backports
	debian_kernel linux-headers-amd64/trixie-backports linux-binary-unsigned linux-modules
	compiler=$(depends_on "linux-headers-$(<release)" '^gcc-')
	usr_merged toolchain
	unpack_with_depends "$PWD/toolchain" "$compiler" gcc make bash dash coreutils sed grep \
		mawk findutils diffutils libelf1t64 libdw1t64 libc6-dev
	ln -sfn mawk toolchain/usr/bin/awk
	mkdir -p toolchain/{proc,dev,tmp}
}

# Its headers ask for Debian 11's compiler, but the host's makes modules that load.
oldest_kernel() {
	use_suites amd64 bullseye bullseye-security
	debian_kernel linux-headers-amd64 linux-image
	sed -i -E 's/gcc-10/gcc/' build/.kernelvariables
}

# debug_kernel SOURCE MAKE_VARIABLE...
debug_kernel() {
	local lost

	make -s -C "$1" O="$PWD/build" KCONFIG_ALLCONFIG="$here/debug.config" allnoconfig
	if lost=$(grep ^CONFIG "$here/debug.config" | grep -vxFf build/.config); then
		say "Kconfig dropped these options of debug.config: $lost"
		exit 1
	fi
	say "building the checking kernel: about 15 minutes on two cores, once"
	nice -n 19 make -C build -j"$(nproc)" "${@:2}" vmlinux modules |
		show_progress
	make -s -C build kernelrelease >release
	cp build/vmlinux vmlinux
	rm -rf modules
	mkdir -p modules lib
	ln -sfn ../modules lib/modules
	make -s -C build INSTALL_MOD_PATH="$PWD" DEPMOD=true modules_install
	index_modules
}

kernel_source() {
	unpack "$PWD/packages" linux-source-6.12
	say "unpacking the kernel source"
	mkdir linux
	tar -xf packages/usr/src/linux-source-6.12.tar.xz -I 'xz -T0' -C linux --strip-components=1
	rm -rf packages
}

# guest_programs native|ARCHITECTURE PACKAGE...
guest_programs() {
	local link

	[ "$1" = native ] || use_suites "$1" "${BOOKWORM[@]}"
	usr_merged root
	unpack_with_depends "$PWD/root" "${@:2}"
	# A cross linker would follow the link to the dynamic loader out of the tree.
	find root/usr/lib64 -lname '/*' | while read -r link; do
		ln -sfnr "root$(readlink "$link")" "$link"
	done
}

mkdir -p "$2"
cd "$2"
# The checking kernel carries on from its last build; all else starts afresh.
[ "$1" = debug ] || find . -mindepth 1 -delete
# A packaged kernel's argument: what its cross tools' names begin with, if it is foreign.
tool_prefix=
case $1 in
ppc64el | s390x | arm64)
	tool_prefix=$3
	use_suites "$1" "${BOOKWORM[@]}"
	;;
esac
case $1 in
5.10) oldest_kernel ;;
6.1) debian_kernel linux-headers-amd64 linux-image ;;
6.12) debian_kernel linux-headers-6.12-amd64 linux-image ;;
7.3) backports_kernel ;;
rt) debian_kernel linux-headers-6.12-rt-amd64 linux-image ;;
ppc64el) debian_kernel linux-headers-6.12-powerpc64le-64k linux-image ;;
s390x) debian_kernel linux-headers-s390x linux-image ;;
arm64) debian_headers linux-headers-6.12-arm64 ;;
debug) debug_kernel "${@:3}" ;;
vendor) vendor_kernel "${@:3}" ;;
source) kernel_source ;;
programs) guest_programs "${@:3}" ;;
*)
	say "unknown item: $1"
	exit 2
	;;
esac
rm -rf apt
