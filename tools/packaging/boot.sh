# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Making a change of the module take effect in the running system.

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

say_how_to_switch() {
	[ ! -d "/sys/module/$MODULE" ] ||
		say "the loaded $MODULE runs until a reboot, or: rmmod $MODULE && modprobe $MODULE"
}
