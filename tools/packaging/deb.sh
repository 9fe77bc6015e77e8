#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# deb.sh DIR: make the two Debian packages there. It needs no privilege.
# shellcheck source=tools/packaging/common.sh
. "${0%/*}/common.sh"

debian=$top/tools/packaging/debian

# pack PACKAGE: from the files in $stage/PACKAGE.
pack() {
	local root=$stage/$1 libc

	libc=$(getconf GNU_LIBC_VERSION)
	install -D -m 644 "$debian/copyright" "$root/usr/share/doc/$1/copyright"
	mkdir -p "$root/DEBIAN"
	{
		echo "Package: $1"
		echo "Version: $PACKAGE_VERSION"
		echo "Maintainer: ${DEBFULLNAME:-Local build} <${DEBEMAIL:-root@localhost}>"
		sed -e '/^#/d' -e "s/@ARCH@/$(dpkg --print-architecture)/" -e "s/@LIBC@/${libc#* }/" \
			"$debian/$1.control"
	} >"$root/DEBIAN/control"
	dpkg-deb --root-owner-group -Zgzip --build "$root" "$stage" >/dev/null
}

stage_driver() {
	copy_driver "$1$packaged"
	install -D -t "$1$packaged/tools/packaging" "$top"/tools/packaging/{common,module}.sh
	install -m 644 -t "$1$packaged/tools" "$top/tools/driver-files.mk"
	install -D -t "$1/DEBIAN" "$debian"/{postinst,prerm}
	install -D -m 644 -t "$1/usr/share/doc/${1##*/}" "$top"/Documentation/*.*
}

need dpkg-deb dpkg
mkdir -p "$1" || die "cannot write to $1"
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

stage_driver "$stage/$PACKAGE_NAME-dkms"
pack "$PACKAGE_NAME-dkms"
build_tool "$stage/ipoibctl/usr"
gzip -9n "$stage/ipoibctl/usr/share/man/man8/ipoibctl.8"
pack ipoibctl

for package in "$stage"/*.deb; do
	mv "$package" "$1"
	say "made $1/${package##*/}"
done
