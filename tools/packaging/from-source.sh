#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# from-source.sh install KDIR | uninstall: the module, and ipoibctl under PREFIX.
# The module goes through DKMS, or with DESTDIR into that image as it has been built for KDIR.
# shellcheck source=tools/packaging/contents.sh
. "${0%/*}/contents.sh"

prefix=$(realpath -m "$DESTDIR${PREFIX?}")

# run_tool_install [MAKE_OPTION...]: the target of ipoibctl's Makefile, into $stage/tool.
# It builds elsewhere, because make cannot have spaces in a target. The program starts out empty.
run_tool_install() (
	work=$(mktemp -d)
	trap 'rm -rf "$work"' EXIT
	: >"$work/ipoibctl"
	own_make -C "$top/tools/ipoibctl" O="$work" DESTDIR= PREFIX="$stage/tool" \
		LDFLAGS="${LDFLAGS:--s}" "$@" install
)

list_tool_files() {
	mapfile -t tool_files < <(find "$stage/tool" ! -type d -printf '%P\n')
	keep_to_image "${tool_files[@]/#/$prefix/}"
}

install_all() {
	local file

	# On the same file system, so that only renames are left once the module is in.
	mkdir -p "$prefix" || die "cannot install under $prefix"
	TMPDIR=$prefix make_stage
	run_tool_install --always-make ||
		die "cannot build ipoibctl, which needs a C compiler and libmnl-dev or libmnl-devel"
	list_tool_files
	(cd "$prefix" && mkdir -p "${tool_files[@]%/*}") || die "cannot install under $prefix"
	if [ -n "$DESTDIR" ]; then
		"$here/prebuilt.sh" install "$1"
	else
		copy_driver "$stage/driver"
		"$here/module.sh" install "$stage/driver"
	fi
	for file in "${tool_files[@]}"; do
		mv -fZ "$stage/tool/$file" "$prefix/$file"
	done
}

uninstall_all() {
	local file

	make_stage
	# Only the names matter, and the compiler may be gone.
	run_tool_install --old-file=all
	list_tool_files
	"$here/prebuilt.sh" uninstall
	if [ -z "$DESTDIR" ] && compgen -G "/usr/src/$PACKAGE_NAME-*/dkms.conf" >/dev/null; then
		"$here/module.sh" uninstall
	fi
	for file in "${tool_files[@]}"; do
		rm -f "$prefix/$file"
	done
}

if [ -n "$DESTDIR" ]; then
	[ -z "$KERNELS" ] || die "with DESTDIR, name the kernel by KDIR and not by KERNELS"
	keep_to_image "$prefix"
else
	[ $EUID = 0 ] || die "make $1 needs root"
	[ ! -e "$PACKAGED" ] ||
		die "the package $PACKAGE_NAME-dkms is installed: use apt or dnf to change it"
fi
"$1_all" "${@:2}"
