#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# fetch.sh ITEM DIR [ARG]: fill one cache directory. The caller holds its lock.
#
# A kernel's directory ends up with: vmlinux (the ELF), release, build (its KDIR),
# modules/RELEASE, and toolchain (a root to compile in) if the host's compiler will not do.
set -euo pipefail
here=$(dirname "$(readlink -f "$0")")
# shellcheck source=tools/vm/fetch-lib.sh
. "$here/fetch-lib.sh"
PATH=/usr/sbin:/usr/bin:/sbin:/bin
export LC_ALL=C

# The parts of a distribution kernel that a guest can use.
WANTED_MODULES='/kernel/(lib|crypto|fs/(9p|netfs|fscache|overlayfs|configfs)'
WANTED_MODULES+='|net/(9p|802|8021q|bridge|core|ipv4|ipv6|llc|sched|tls|xfrm)'
WANTED_MODULES+='|drivers/(virtio|infiniband/(core|ulp/ipoib)|net/bonding))/'
WANTED_MODULES+='|/(virtio_console|veth|dummy|tun|tap|macvlan|netconsole|vxlan|geneve)\.ko'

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
		objcopy -R .BTF -R .BTF.base "$module"
	done
	index_modules
}

# debian_kernel HEADERS_META IMAGE_PREFIX...
debian_kernel() {
	local headers release parts prefix

	headers=$(depends_on "$1" '^linux-headers-')
	release=${headers#linux-headers-}
	shift
	mapfile -t parts < <(depends_on "$headers" '^linux-(headers|kbuild|base)-')
	for prefix; do
		parts+=("$prefix-$release")
	done
	usr_merged packages
	unpack "$PWD/packages" "$headers" "${parts[@]}"
	echo "$release" >release
	ln -sfn "packages/usr/src/$headers" build
	sed -i -E "s|([ =])/usr/src/|\1$PWD/packages/usr/src/|" build/Makefile
	extract_elf "$(find packages -type f -name 'vmlinuz*' | head -n1)" vmlinux
	keep_wanted_modules "packages/usr/lib/modules/$release"
	rm -rf packages/boot "packages/usr/lib/modules/$release/kernel"
}

# Point apt at trixie and its backports on the host's mirror, with nothing installed.
use_trixie() {
	local mirror key=/usr/share/keyrings/debian-archive-keyring.gpg

	# shellcheck disable=SC2016
	mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sort -u | head -n1)
	mkdir -p apt/lists/partial apt/none
	touch apt/status
	printf "deb [signed-by=$key] $mirror %s main\n" trixie trixie-backports >apt/sources.list
	cat >apt/conf <<-EOF
		Dir::State "$PWD/apt";
		Dir::State::status "$PWD/apt/status";
		Dir::Cache "$PWD/apt";
		Dir::Etc::sourcelist "$PWD/apt/sources.list";
		Dir::Etc::sourceparts "$PWD/apt/none";
		Dir::Etc::preferencesparts "$PWD/apt/none";
		APT::Sandbox::User "$(id -un)";
	EOF
	export APT_CONFIG=$PWD/apt/conf
	say "reading the package lists of trixie and trixie-backports"
	apt-get -qq --error-on=any update
}

backports_kernel() {
	local compiler

	use_trixie
	debian_kernel linux-headers-amd64/trixie-backports linux-binary-unsigned linux-modules
	compiler=$(depends_on "linux-headers-$(<release)" '^gcc-')
	usr_merged toolchain
	unpack_with_depends "$PWD/toolchain" "$compiler" gcc make bash dash coreutils sed grep \
		mawk findutils diffutils libelf1t64 libdw1t64 libc6-dev
	ln -sfn mawk toolchain/usr/bin/awk
	mkdir -p toolchain/{proc,dev,tmp}
	rm -rf apt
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

# guest_programs LIST
guest_programs() {
	local packages

	mapfile -t packages < <(grep -v '^#' "$1")
	usr_merged root
	unpack_with_depends "$PWD/root" "${packages[@]}"
}

mkdir -p "$2"
cd "$2"
# The checking kernel carries on from its last build; all else starts afresh.
[ "$1" = debug ] || find . -mindepth 1 -delete
case $1 in
6.1) debian_kernel linux-headers-amd64 linux-image ;;
6.12) debian_kernel linux-headers-6.12-amd64 linux-image ;;
7.3) backports_kernel ;;
debug) debug_kernel "${@:3}" ;;
source) kernel_source ;;
programs) guest_programs "$3" ;;
*)
	say "unknown item: $1"
	exit 2
	;;
esac
