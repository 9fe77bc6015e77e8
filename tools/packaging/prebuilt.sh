#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# prebuilt.sh install KDIR | uninstall: the module that make has built, under DESTDIR, without DKMS.
# shellcheck source=tools/packaging/common.sh
. "${0%/*}/common.sh"
# shellcheck source=tools/packaging/boot.sh
. "$here/boot.sh"

root=${DESTDIR:+$(realpath -m "$DESTDIR")}
# The kmod package has extra/.
DIRECTORY=updates/$PACKAGE_NAME
# Of two overrides depmod takes the one in the later file, and NVIDIA's are in zz01-*.
OVERRIDE=$root/etc/depmod.d/zzz-$PACKAGE_NAME-local.conf

has_kernel() {
	[ -e "$root/lib/modules/$1/modules.order" ]
}

# reindex KERNEL: with the image's configuration, not this machine's.
reindex() {
	local dir options=()

	if ! has_kernel "$1"; then
		say "${root:-/} does not have Linux $1 yet: run depmod once it does"
		return
	fi
	for dir in /etc /usr/local/lib /usr/lib /lib; do
		options+=(-C "$root$dir/depmod.d")
	done
	depmod -a -b "${root:-/}" "${options[@]}" "$1" || return
	[ -n "$root" ] || refresh_initramfs "$1"
}

check_precedence() {
	local chosen

	has_kernel "$kernel" || return 0
	chosen=$(modinfo -b "${root:-/}" -k "$kernel" -n "$MODULE")
	[[ $chosen == */$DIRECTORY/* ]] || die "depmod prefers $chosen: see $root/etc/depmod.d"
}

roll_back() {
	set +e
	trap '' INT TERM HUP
	rm -rf "$target"
	[ ! -e "$stage/previous" ] || mv "$stage/previous" "$target"
	compgen -G "$root/lib/modules/*/$DIRECTORY" >/dev/null || rm -f "$OVERRIDE"
	reindex "$kernel"
	rm -rf "$stage"
	die "not installed; the previous driver stays"
}

install_module() {
	local staged

	"$here/openibd.sh"
	make_stage
	# The kernel's own rule signs, strips and compresses as it is configured and asked to.
	own_make -C "$1" M="$top" INSTALL_MOD_PATH="$stage" INSTALL_MOD_DIR=$DIRECTORY DEPMOD=true \
		modules_install
	staged=("$stage"/lib/modules/*/"$DIRECTORY/$MODULE".ko*)
	[ ${#staged[@]} = 1 ] || die "there is no $MODULE.ko to install: leave IPOIB_NAME unset"
	target=$root${staged[0]#"$stage"}
	target=${target%/*}
	kernel=$(basename "${target%"/$DIRECTORY"}")
	keep_to_image "$target" "$OVERRIDE"
	mkdir -p "${target%/*}" "${OVERRIDE%/*}" || die "cannot write to ${root:-/}"

	[ ! -e "$target" ] || mv "$target" "$stage/previous"
	trap roll_back EXIT
	install -D -m 644 -t "$target" "${staged[0]}"
	echo "override $MODULE * $DIRECTORY" >"$OVERRIDE"
	reindex "$kernel"
	check_precedence
	trap 'rm -rf "$stage"' EXIT
	say "installed $target/${staged[0]##*/}"
	[ -n "$root" ] || say_how_to_switch
}

uninstall_module() {
	local target

	keep_to_image "$OVERRIDE" "$root/lib/modules" "$root"/lib/modules/*/"$DIRECTORY"
	rm -f "$OVERRIDE"
	for target in "$root"/lib/modules/*/"$DIRECTORY"; do
		rm -r "$target"
		say "removed $target"
		reindex "$(basename "${target%"/$DIRECTORY"}")" ||
			say "warning: depmod's index or the initramfs may still have it"
	done
}

[ -n "$root" ] || [ $EUID = 0 ] || die "without DESTDIR, this needs root"
"$1_module" "${@:2}"
