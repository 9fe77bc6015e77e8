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

# own_make ARGUMENT...: without the options and the job server of a make that runs this script.
# The variables that were given to that one arrive in the environment.
own_make() {
	MAKEFLAGS='' make -s "$@"
}

# copy_driver DIR: what DKMS needs. Leaves the names in driver_files.
copy_driver() {
	local names

	names=$(own_make -C "$top" -f tools/driver-files.mk)
	read -ra driver_files <<<"dkms.conf $names"
	mkdir -p "$1"
	env -C "$top" cp --parents --no-preserve=mode -t "$1" "${driver_files[@]}"
}

# build_tool DIR: ipoibctl and its manual, laid out as under a prefix.
build_tool() (
	work=$(mktemp -d)
	trap 'rm -rf "$work"' EXIT
	own_make -C "$top/tools/ipoibctl" O="$work" DESTDIR= PREFIX="$(realpath -m "$1")" \
		LDFLAGS="${LDFLAGS:--s}" install ||
		die "cannot build ipoibctl, which needs a C compiler and libmnl-dev"
)
