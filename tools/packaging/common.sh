# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# What goes into an installation, whichever way it is made.
set -euo pipefail
shopt -s nullglob
umask 022
export LC_ALL=C PATH=$PATH:/usr/sbin:/sbin

top=$(readlink -f "${BASH_SOURCE[0]%/*}/../..")
# shellcheck source=/dev/null
. "$top/dkms.conf"
# The Debian package's copy of the sources, and of the scripts that install them.
# shellcheck disable=SC2034
packaged=/usr/share/$PACKAGE_NAME

say() {
	echo "$PACKAGE_NAME: $*" >&2
}

die() {
	say "$@"
	exit 1
}

# need PROGRAM DEBIAN_PACKAGE
need() {
	command -v "$1" >/dev/null || die "$1 is missing: install the package $2"
}

# copy_driver DIR: without what a build in the checkout has generated.
copy_driver() (
	cd "$top"
	GLOBIGNORE='*.mod.c:ipoib_unit.c:ipoib_probes.h'
	mkdir -p "$1"
	cp --parents --no-preserve=mode -t "$1" Kbuild dkms.conf ipoib*.[ch] */*.[ch] tools/compat/probe.sh
)

# build_tool DIR: ipoibctl and its manual, laid out as under a prefix.
build_tool() {
	mkdir -p "$1/sbin"
	# One compilation, as for the driver. The flags are lists of words.
	# shellcheck disable=SC2086
	printf '#include "%s"\n' "$top"/tools/ipoibctl/*.c |
		${CC:-cc} ${CFLAGS:--O2 -D_FORTIFY_SOURCE=2 -fstack-protector-strong} -D_GNU_SOURCE \
			-DIPOIB_VERSION="\"$PACKAGE_VERSION\"" -I"$top" -o "$1/sbin/ipoibctl" \
			-x c - ${LDFLAGS:--s} -lmnl ||
		die "cannot build ipoibctl, which needs a C compiler and libmnl-dev"
	install -D -m 644 -t "$1/share/man/man8" "$top/tools/ipoibctl/ipoibctl.8"
}
