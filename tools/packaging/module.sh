#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# module.sh install TREE | uninstall: have DKMS put the module in place, or take it away.
#
# DKMS gets a copy of TREE, as a version that ends in a digest of all that the build depends on.
# So a change always goes in beside the installed version, which outlives its package's files and
# stays until the new module is in place for every kernel.
# shellcheck source=tools/packaging/common.sh
. "${0%/*}/common.sh"
# shellcheck source=tools/packaging/boot.sh
. "$here/boot.sh"
# shellcheck source=tools/packaging/vendor.sh
. "$here/vendor.sh"

NO_INFINIBAND="it has no InfiniBand support"
# As DKMS had it at the start: its versions, and the one installed for each kernel.
declare -A known=() installed=()
kernels=()
replaced=()
refreshed=()

find_dkms_tree() (
	set +eu
	dkms_tree=/var/lib/dkms
	for file in /etc/dkms/framework.conf /etc/dkms/framework.conf.d/*.conf; do
		# shellcheck source=/dev/null
		[ ! -e "$file" ] || . "$file" >/dev/null
	done
	echo "$dkms_tree"
)

# Not from `dkms status`, whose words differ from version to version.
read_dkms_tree() {
	local link version kernel

	for link in "$DKMS_TREE/$PACKAGE_NAME"/*/source; do
		link=${link%/source}
		known[${link##*/}]=1
	done
	for link in "$DKMS_TREE/$PACKAGE_NAME"/kernel-*/module; do
		IFS=/ read -r version kernel _ <<<"$(readlink "${link%/module}")"
		installed[$kernel]=$version
	done
}

# obstacle KERNEL: why the module cannot be built for it, if so.
obstacle() {
	if [ ! -e "/lib/modules/$1/build/Makefile" ]; then
		echo "no headers: install linux-headers-$1 or kernel-devel-$1"
	elif ! grep -q '^CONFIG_INFINIBAND=[ym]' "/lib/modules/$1/build/.config"; then
		echo "$NO_INFINIBAND"
	else
		vendor_obstacle "$ofa_dir" "$1" "${BUILD_DEPENDS[0]-}"
	fi
}

# In a chroot, the running kernel is the host's and says nothing.
may_boot_next() {
	[ "$1" = "$running" ] || [ ! -d "/lib/modules/$running" ] ||
		printf '%s\n' "$running" "$1" | sort -C -V
}

# consider KERNEL [named]
consider() {
	local reason

	[[ " ${kernels[*]} " != *" $1 "* ]] || return 0
	reason=$(obstacle "$1")
	if [ -z "$reason" ]; then
		kernels+=("$1")
	elif [ $# = 1 ] || [ "$reason" = "$NO_INFINIBAND" ]; then
		say "leaving out $1: $reason"
	else
		die "cannot build for $1: $reason"
	fi
}

choose_kernels() {
	local running named kernel

	running=$(uname -r)
	read -ra named <<<"${KERNELS-}"
	for kernel in "${named[@]}"; do
		consider "$kernel" named
	done
	for kernel in /lib/modules/*; do
		kernel=${kernel##*/}
		if [ -n "${installed[$kernel]-}" ] ||
			{ [ ${#named[@]} = 0 ] && may_boot_next "$kernel"; }; then
			consider "$kernel"
		fi
	done
	[ ${#kernels[@]} -gt 0 ] || die "there is no kernel to build for"
}

# Its override would win.
refuse_prebuilt_module() {
	local file

	for file in /lib/modules/*/{extra,updates}/"$PACKAGE_NAME/$MODULE".ko*; do
		die "$file is not from DKMS: first remove its kmod package;" \
			"or remove any $PACKAGE_NAME-dkms package, and then run make uninstall"
	done
}

# DKMS says a great deal even when all is well.
quiet_dkms() {
	local output status=0

	output=$(dkms "$1" -m "$PACKAGE_NAME" -v "${@:2}" 2>&1) || status=$?
	[ $status = 0 ] || echo "$output" >&2
	return $status
}

# A tree without a digest is a package's, which an administrator has given to DKMS.
remove_version() {
	quiet_dkms remove "$1" --all || return
	[[ ! $1 =~ \+[[:xdigit:]]{8}$ ]] || rm -rf "/usr/src/$PACKAGE_NAME-$1"
}

drop_unused_override() {
	compgen -G "/usr/src/$PACKAGE_NAME-*/beside-vendor" >/dev/null || rm -f "$OVERRIDE"
}

roll_back() {
	local kernel

	set +e
	trap '' INT TERM HUP
	rm -rf "$stage"
	if [ -z "${known[$new]-}" ]; then
		quiet_dkms remove "$new" --all 2>/dev/null
		rm -rf "/usr/src/$PACKAGE_NAME-$new"
	fi
	for kernel in "${replaced[@]}"; do
		if [ -n "${installed[$kernel]-}" ]; then
			quiet_dkms install "${installed[$kernel]}" -k "$kernel" --force
		elif [ -n "${known[$new]-}" ]; then
			quiet_dkms uninstall "$new" -k "$kernel"
		fi
	done
	drop_unused_override
	refresh_initramfs_or_warn "${refreshed[@]}"
	die "not installed; the previous driver stays"
}

# stage_sources TREE: with this installation's OFA_DIR, and read as DKMS will read them.
stage_sources() {
	cp -rT "$1" "$stage/tree"
	ofa_dir=$(choose_ofa_dir "${installed[@]}")
	# It would reach the build past dkms.conf.
	unset OFA_DIR
	[ -z "$ofa_dir" ] || echo "$ofa_dir" >"$stage/tree/ofa-dir"
	# shellcheck source=/dev/null
	dkms_tree=$DKMS_TREE . "$stage/tree/dkms.conf"
}

name_version() {
	local kernel stack symbols=() digest

	for kernel in "${kernels[@]}"; do
		[ -z "$(vendor_modules "$kernel")" ] || : >"$stage/tree/beside-vendor"
		stack=$(vendor_tree "$ofa_dir" "$kernel")
		[ -z "$stack" ] || symbols+=("$stack/Module.symvers")
	done
	digest=$(cd "$stage/tree" && find . "${symbols[@]}" -type f -exec sha256sum {} + | sort |
		sha256sum)
	new=$PACKAGE_VERSION+${digest:0:8}
}

add_sources() {
	echo "PACKAGE_VERSION=$new" >>"$stage/tree/dkms.conf"
	rm -rf "/usr/src/$PACKAGE_NAME-$new"
	# Unlike mv, cp gives the files the SELinux label of their new place.
	cp -r "$stage/tree" "/usr/src/$PACKAGE_NAME-$new"
	! is_beside_vendor "$new" || write_override
}

build_for() {
	say "building $new for $1"
	quiet_dkms build "$new" -k "$1" && return
	tail -n 30 "$DKMS_TREE/$PACKAGE_NAME/$new/build/make.log" >&2 || true
	die "the build for $1 failed"
}

# withdraw KERNEL: DKMS forgets an installed file when the next version's has another name.
withdraw() {
	local old=${installed[$1]} theirs

	# If the vendor's has overwritten ours since, a failure must not bring ours back over it.
	is_ours "$(modinfo -k "$1" -n "$MODULE")" || unset "installed[$1]"
	# And DKMS 2.8 would delete it in the place of ours.
	theirs=$(vendor_modules "$1")
	tar -cPf "$stage/theirs.tar" -T - <<<"$theirs"
	quiet_dkms uninstall "$old" -k "$1" || die "DKMS cannot uninstall $old for $1"
	tar -xPf "$stage/theirs.tar" --skip-old-files
}

file_name_of() {
	if is_beside_vendor "$1"; then echo ib-ipoib; else echo "$MODULE"; fi
}

replace_module() {
	replaced+=("$1")
	[ "$(file_name_of "${installed[$1]-$new}")" = "$(file_name_of "$new")" ] || withdraw "$1"
	# Without --force, DKMS refuses a module whose version is not higher.
	quiet_dkms install "$new" -k "$1" --force || die "DKMS cannot install the module for $1"
	[ "$(modinfo -k "$1" -F version "$MODULE")" = "$PACKAGE_VERSION" ] ||
		die "depmod prefers $(modinfo -k "$1" -n "$MODULE"): see /etc/depmod.d"
	refresh_initramfs "$1" || die "cannot rebuild the initramfs of $1"
	refreshed+=("$1")
}

# Their module went with its version, but their initramfs still has it.
release_kernels_left_out() {
	local kernel

	for kernel in "${!installed[@]}"; do
		[[ " ${kernels[*]} " != *" $kernel "* && ${installed[$kernel]-} != "$new" ]] || continue
		say "warning: $kernel no longer has this driver"
		refresh_initramfs_or_warn "$kernel"
	done
}

install_module() {
	local kernel version

	refuse_prebuilt_module
	DESTDIR='' "$here/openibd.sh"
	make_stage
	stage_sources "$1"
	choose_kernels
	name_version
	trap roll_back EXIT
	add_sources
	for kernel in "${kernels[@]}"; do
		build_for "$kernel"
	done
	for kernel in "${kernels[@]}"; do
		replace_module "$kernel"
	done
	trap 'rm -rf "$stage"' EXIT

	for version in "${!known[@]}"; do
		[ "$version" = "$new" ] || remove_version "$version" ||
			say "warning: DKMS still has the old version $version"
	done
	drop_unused_override
	release_kernels_left_out
	say "installed $new for ${kernels[*]}"
	say_how_to_switch
}

uninstall_module() {
	local version

	if [ ${#known[@]} = 0 ]; then
		say "DKMS does not have the module"
		return
	fi
	for version in "${!known[@]}"; do
		remove_version "$version" || die "DKMS cannot remove $version"
	done
	drop_unused_override
	refresh_initramfs_or_warn "${!installed[@]}"
	say "removed; $MODULE is the kernel's or the vendor's again"
	say_how_to_switch
}

[[ "${1-} $#" =~ ^(install\ 2|uninstall\ 1)$ ]] || die "usage: $0 install TREE | uninstall"
need dkms dkms
DKMS_TREE=$(find_dkms_tree)
read_dkms_tree
"$1_module" "${@:2}"
