# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Living with a vendor's RDMA stack, which has an ib_ipoib.ko of its own.
#
# DKMS would overwrite that file or move it away, and the vendor's DKMS package would do the same
# to ours. So beside it, ours is called ib-ipoib.ko: to depmod that is the same module, and to DKMS
# another. An override chooses it, and the vendor's is back when ours is gone.

# Of two overrides depmod takes the one in the later file, and NVIDIA's are in zz01-*.
OVERRIDE=/etc/depmod.d/zzz-$PACKAGE_NAME-dkms.conf

is_ours() {
	[ "$(modinfo -F description "$1" 2>/dev/null)" = \
		"IP over InfiniBand, in datagram and connected mode" ]
}

# added_modules KERNEL: the files called ib_ipoib.ko that the kernel did not come with.
added_modules() {
	find "/lib/modules/$1/" -path "/lib/modules/$1/kernel" -prune -o -name "$MODULE.ko*" -print
}

vendor_modules() {
	local file

	for file in $(added_modules "$1"); do
		[ ! -e "$file" ] || is_ours "$file" || echo "$file"
	done
}

is_beside_vendor() {
	[ -e "/usr/src/$PACKAGE_NAME-$1/beside-vendor" ]
}

write_override() {
	mkdir -p "${OVERRIDE%/*}"
	# Each distribution's DKMS has its own directory.
	printf 'override ib-ipoib * %s\n' extra updates updates/dkms >"$OVERRIDE"
}

# choose_ofa_dir VERSION...: OFA_DIR, or else what one of these installed versions was given.
# A kernel's release in it becomes @KERNEL@, so that it holds for later kernels.
choose_ofa_dir() {
	local dir=${OFA_DIR-} kept kernel

	for kept; do
		kept=/usr/src/$PACKAGE_NAME-$kept/ofa-dir
		[ -n "$dir" ] || [ ! -e "$kept" ] || { cat "$kept" && return; }
	done
	case $dir in
	"" | auto) return ;;
	none) echo none && return ;;
	esac
	dir=$(realpath -sm "$dir")/
	# DKMS passes it through eval.
	[[ $dir =~ ^[[:alnum:]/._+-]+$ ]] || die "OFA_DIR may have only letters, digits and /._+-"
	for kernel in /lib/modules/*; do
		dir=${dir//"/${kernel##*/}/"//@KERNEL@/}
	done
	echo "${dir%/}"
}

# vendor_symbols OFA_DIR KERNEL: the Module.symvers of the stacks that the build may use.
vendor_symbols() {
	local tree trees=("${1//@KERNEL@/$2}")

	[ "$1" != none ] || return 0
	[ -n "$1" ] || trees=(/usr/src/ofa_kernel{,-dkms}/{*/,}"$2")
	for tree in "${trees[@]}"; do
		[ ! -e "$tree/Module.symvers" ] || echo "$tree/Module.symvers"
	done
}

# vendor_obstacle OFA_DIR KERNEL [DKMS_PACKAGE]: why a module built now would not load, if so.
vendor_obstacle() {
	local core

	[ "$1" != none ] || return 0
	if [ -n "${3-}" ] && ! compgen -G "$DKMS_TREE/$3/kernel-$2-*" >/dev/null; then
		echo "DKMS has not installed $3 for it"
	elif [ -n "$(vendor_symbols "$1" "$2")" ]; then
		return
	elif [ -n "$1" ]; then
		echo "${1//@KERNEL@/$2} has no Module.symvers: set OFA_DIR"
	elif core=$(modinfo -k "$2" -n ib_core 2>/dev/null) && [[ $core == /* ]] &&
		[[ $core != */kernel/drivers/* ]]; then
		echo "$core is a vendor's: install that stack's headers, or set OFA_DIR"
	fi
}
