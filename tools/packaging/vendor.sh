# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2154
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
# A kernel's release in it becomes @KERNEL@, which probe_stack.sh fills in for each kernel.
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

# vendor_tree OFA_DIR KERNEL: the stack that the staged sources will be built against, if any.
vendor_tree() {
	[ "$1" = none ] || sh "$stage/tree/compat/probe_stack.sh" "$2" ${1:+"$1"}
}

# vendor_obstacle OFA_DIR KERNEL [DKMS_PACKAGE]: why a module built now would not load, if so.
vendor_obstacle() {
	local tree

	[ "$1" != none ] || return 0
	if [ -n "${3-}" ] && ! compgen -G "$DKMS_TREE/$3/kernel-$2-*" >/dev/null; then
		echo "DKMS has not installed $3 for it"
	elif ! tree=$(vendor_tree "$1" "$2" 2>&1); then
		echo "$tree"
	elif [ -n "$tree" ] && [ ! -e "$tree/Module.symvers" ]; then
		echo "$tree has no Module.symvers: set OFA_DIR"
	fi
}
