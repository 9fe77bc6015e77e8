# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034
# What every script here starts with.
set -euo pipefail
shopt -s nullglob
umask 022
export LC_ALL=C PATH=$PATH:/usr/sbin:/sbin

PACKAGE_NAME=ipoib-ng
MODULE=ib_ipoib
# Where the DKMS packages keep the installer.
PACKAGED=/usr/share/$PACKAGE_NAME
here=$(readlink -f "${BASH_SOURCE[0]%/*}")
top=${here%/tools/packaging}

say() {
	echo "$PACKAGE_NAME: $*" >&2
}

die() {
	say "$@"
	exit 1
}

# need PROGRAM PACKAGE
need() {
	command -v "$1" >/dev/null || die "$1 is missing: install the package $2"
}

# own_make ARGUMENT...: without the options and the job server of a make that runs this script.
# The variables that were given to that one arrive in the environment.
own_make() {
	MAKEFLAGS='' make -s "$@"
}

# keep_to_image PATH...: an absolute link in an image would lead to this machine's own files.
keep_to_image() {
	local path image

	[ -n "${DESTDIR-}" ] || return 0
	image=$(realpath -m "$DESTDIR")
	for path; do
		[[ $(realpath -m "$path")/ == "${image%/}"/* ]] ||
			die "$path leads out of $DESTDIR: make the link in it relative"
	done
}

# Leaves in stage a directory that goes when the script ends.
make_stage() {
	stage=$(mktemp -d) || die "cannot write to ${TMPDIR:-/tmp}"
	trap 'rm -rf "$stage"' EXIT
}
