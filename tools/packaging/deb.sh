#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# deb.sh DIR: make the two Debian packages there. It needs no privilege.
# shellcheck source=tools/packaging/contents.sh
. "${0%/*}/contents.sh"

need dh debhelper
need dh_dkms "dh-dkms (on Ubuntu 22.04: dkms)"
prepare_output "$1"
make_stage
copy_source "$stage/$source_name"
DEB_BUILD_OPTIONS="noautodbgsym ${DEB_BUILD_OPTIONS-}" quietly env -C "$stage/$source_name" \
	dpkg-buildpackage --build=binary --no-sign --no-pre-clean --check-builddeps
deliver "$1" "$stage"/*.deb
