#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# rpm.sh DIR [KDIR]: make the RPMs there; with KDIR, the one with a built module too.
# It needs no privilege.
# shellcheck source=tools/packaging/contents.sh
. "${0%/*}/contents.sh"

need rpmbuild "rpm-build (on Debian: rpm)"
kmod=(--without kmod)
if [ -n "${2-}" ]; then
	release=$(cut -s -d'"' -f2 "$2/include/generated/utsrelease.h") ||
		die "no kernel headers in $2: install them, or set KDIR or KMOD=0"
	kmod=(--define "kdir $(realpath -s "$2")" --define "kernel_release $release")
fi
prepare_output "$1"
make_stage
make_tarball "$stage"
# The compiler and the headers need not have come as RPMs.
quietly rpmbuild -ta --nodeps --define "_topdir $stage/rpm" "${kmod[@]}" \
	"$stage/$source_name.tar.gz"
deliver "$1" "$stage"/rpm/RPMS/*/*.rpm "$stage"/rpm/SRPMS/*.rpm
