#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# from-source.sh install|uninstall: the module, and ipoibctl under PREFIX.
# shellcheck source=tools/packaging/common.sh
. "${0%/*}/common.sh"

TOOL_FILES=(sbin/ipoibctl share/man/man8/ipoibctl.8 share/bash-completion/completions/ipoibctl)

[ $EUID = 0 ] || die "make $1 needs root"
[ -z "${DESTDIR-}" ] || die "DKMS installs into the running system, not DESTDIR: use make deb"
[ ! -e "$packaged" ] || die "the package $PACKAGE_NAME-dkms is installed: use apt to change it"

if [ "$1" = uninstall ]; then
	"${0%/*}/module.sh" uninstall
	rm -f "${TOOL_FILES[@]/#/$PREFIX/}"
	exit
fi

# On the same file system, so that only renames are left once the module is in.
mkdir -p "$PREFIX"/{sbin,share/man/man8,share/bash-completion/completions} || die "cannot install under $PREFIX"
stage=$(mktemp -d -p "$PREFIX") || die "cannot install under $PREFIX"
trap 'rm -rf "$stage"' EXIT
build_tool "$stage"
"${0%/*}/module.sh" install
for file in "${TOOL_FILES[@]}"; do
	mv -f "$stage/$file" "$PREFIX/$file"
done
