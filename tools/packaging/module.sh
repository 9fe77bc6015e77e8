#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# module.sh install|uninstall: put the module in the place of the kernel's, or take it away.
#
# DKMS's name for a version ends in a digest of the sources. So changed sources always go in
# beside the installed ones, which stay until the new module is in place for every kernel.
# shellcheck source=tools/packaging/common.sh
. "${0%/*}/common.sh"

MODULE=${BUILT_MODULE_NAME[0]}
# As DKMS had it at the start: its versions, and the one installed for each kernel.
declare -A known=() installed=()
kernels=()
replaced=()
refreshed=()

read_dkms_status() {
	local trees=("/usr/src/$PACKAGE_NAME"-*) status version kernel state

	[ ${#trees[@]} -gt 0 ] || return 0
	status=$(dkms status -m "$PACKAGE_NAME")
	while IFS='/,: ' read -r _ version kernel _ state _; do
		[ -z "$version" ] || known[$version]=1
		[ "$state" != installed ] || installed[$kernel]=$version
	done <<<"$status"
}

has_headers() {
	[ -e "/lib/modules/$1/build/Makefile" ]
}

# In a chroot, the running kernel is the host's and says nothing.
may_boot_next() {
	[ "$1" = "$running" ] || [ ! -d "/lib/modules/$running" ] ||
		printf '%s\n' "$running" "$1" | sort -C -V
}

choose_kernels() {
	local running kernel

	running=$(uname -r)
	read -ra kernels <<<"${KERNELS-}"
	for kernel in "${kernels[@]}"; do
		has_headers "$kernel" || die "no headers for $kernel: install linux-headers-$kernel"
	done
	for kernel in /lib/modules/*; do
		kernel=${kernel##*/}
		if [[ " ${kernels[*]} " == *" $kernel "* ]]; then
			continue
		elif [ -z "${installed[$kernel]-}" ]; then
			if [ -n "${KERNELS-}" ] || ! may_boot_next "$kernel"; then continue; fi
		fi
		if has_headers "$kernel"; then
			kernels+=("$kernel")
		else
			say "$kernel gets the kernel's own driver: linux-headers-$kernel is missing"
		fi
	done
	[ ${#kernels[@]} -gt 0 ] || die "no kernel has its headers installed"
}

# DKMS would overwrite it, and removal could not bring it back.
refuse_foreign_module() {
	local kernel file

	for kernel in "${kernels[@]}"; do
		[ -z "${installed[$kernel]-}" ] || continue
		file=$(modinfo -k "$kernel" -n "$MODULE" 2>/dev/null) || continue
		[[ $file == */kernel/drivers/* ]] ||
			die "$kernel has an $MODULE that is not the kernel's own: $file. Remove it first"
	done
}

# An image that holds the module would go on loading the one that it was made with.
refresh_initramfs() {
	local image

	for image in "/boot/initrd.img-$1" "/boot/initramfs-$1.img"; do
		if [ ! -e "$image" ]; then
			continue
		elif command -v update-initramfs >/dev/null; then
			update-initramfs -u -k "$1" || return
		elif command -v dracut >/dev/null; then
			dracut --force "$image" "$1" || return
		else
			say "if $image holds $MODULE, rebuild it"
		fi
	done
}

refresh_initramfs_or_warn() {
	local kernel

	for kernel; do
		refresh_initramfs "$kernel" ||
			say "warning: the initramfs of $kernel may hold the removed module: rebuild it"
	done
}

# DKMS says a great deal even when all is well.
quiet_dkms() {
	local output status=0

	output=$(dkms "$1" -m "$PACKAGE_NAME" -v "${@:2}" 2>&1) || status=$?
	[ $status = 0 ] || echo "$output" >&2
	return $status
}

remove_version() {
	quiet_dkms remove "$1" --all && rm -rf "/usr/src/$PACKAGE_NAME-$1"
}

roll_back() {
	local kernel

	set +e
	trap '' INT TERM HUP
	rm -rf "$stage"
	if [ -n "$new" ] && [ -z "${known[$new]-}" ]; then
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
	refresh_initramfs_or_warn "${refreshed[@]}"
	die "not installed; the previous driver stays"
}

add_sources() {
	local digest

	copy_driver "$stage"
	digest=$(cd "$stage" && sha256sum "${driver_files[@]}" | sha256sum)
	new=$PACKAGE_VERSION+${digest:0:8}
	echo "PACKAGE_VERSION=$new" >>"$stage/dkms.conf"
	chmod 755 "$stage"
	rm -rf "/usr/src/$PACKAGE_NAME-$new"
	mv "$stage" "/usr/src/$PACKAGE_NAME-$new"
}

# Leaves in kernels those that have InfiniBand.
build_all() {
	local excluded=77 i status

	for i in "${!kernels[@]}"; do
		say "building $new for ${kernels[i]}"
		quiet_dkms build "$new" -k "${kernels[i]}" && continue || status=$?
		if [ $status != $excluded ]; then
			tail -n 30 "/var/lib/dkms/$PACKAGE_NAME/$new/build/make.log" >&2 || true
			die "the build for ${kernels[i]} failed"
		fi
		say "leaving out ${kernels[i]}, which has no InfiniBand support"
		unset 'kernels[i]'
	done
	[ ${#kernels[@]} -gt 0 ] || die "no kernel has InfiniBand support"
}

replace_module() {
	replaced+=("$1")
	# Without --force, DKMS refuses a module whose version is not higher.
	quiet_dkms install "$new" -k "$1" --force || die "DKMS cannot install the module for $1"
	[ "$(modinfo -k "$1" -F version "$MODULE")" = "$PACKAGE_VERSION" ] ||
		die "depmod prefers $(modinfo -k "$1" -n "$MODULE"): see /etc/depmod.d"
	refresh_initramfs "$1" || die "cannot rebuild the initramfs of $1"
	refreshed+=("$1")
}

say_how_to_switch() {
	[ ! -d "/sys/module/$MODULE" ] ||
		say "the loaded $MODULE runs until a reboot, or: rmmod $MODULE && modprobe $MODULE"
}

install_module() {
	local kernel version

	choose_kernels
	refuse_foreign_module
	new=
	stage=$(mktemp -d)
	trap roll_back EXIT
	add_sources
	build_all
	for kernel in "${kernels[@]}"; do
		replace_module "$kernel"
	done
	trap - EXIT

	for version in "${!known[@]}"; do
		[ "$version" = "$new" ] || remove_version "$version" ||
			say "warning: DKMS still has the old version $version"
	done
	say "installed $new for ${kernels[*]}"
	say_how_to_switch
}

uninstall_module() {
	local version

	if [ ${#known[@]} = 0 ]; then
		say "the module is not installed"
		return
	fi
	for version in "${!known[@]}"; do
		remove_version "$version" || die "DKMS cannot remove $version"
	done
	refresh_initramfs_or_warn "${!installed[@]}"
	say "removed; $MODULE is the kernel's own again"
	say_how_to_switch
}

[[ ${1-} =~ ^(un)?install$ ]] || die "usage: $0 install|uninstall"
need dkms dkms
read_dkms_status
"$1_module"
