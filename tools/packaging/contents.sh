# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# What goes into an installation or a package, whichever way it is made.
# shellcheck source=tools/packaging/common.sh
. "${BASH_SOURCE[0]%/*}/common.sh"

version=$(sh "$top/tools/version.sh")
# As the tarball, the directory in it, and the packages' DKMS tree are called.
source_name=$PACKAGE_NAME-$version

# copy_driver DIR: what DKMS needs.
copy_driver() {
	local list names

	# Kbuild would judge OFA_DIR, which the list does not depend on.
	list=$(own_make -C "$top" -f tools/driver-files.mk OFA_DIR=none)
	read -ra names <<<"$list"
	mkdir -p "$1"
	tar -c -C "$top" --mode=u=rwX,go=rX "${names[@]}" | tar -x -C "$1" --no-same-owner
	echo "$version" >"$1/VERSION"
	# dh_dkms reads the version without a shell.
	sed "s/^PACKAGE_VERSION=.*/PACKAGE_VERSION=$version/" "$top/dkms.conf" >"$1/dkms.conf"
}

write_changelog() {
	cat <<-EOF
		$PACKAGE_NAME ($version) unstable; urgency=medium

		  * Built from the sources of this version. The history is in git.

		 -- $1  $(date -R -u ${SOURCE_DATE_EPOCH:+-d "@$SOURCE_DATE_EPOCH"})
	EOF
}

# copy_source DIR: the whole project without what git ignores, with debian/ and the spec on top.
copy_source() {
	local builder="${DEBFULLNAME:-Local build} <${DEBEMAIL:-nobody@example.org}>"

	copy_driver "$1"
	sed 's|^/||; s|/$||' "$top/.gitignore" |
		tar -c -C "$top" --mode=u=rwX,go=rX --exclude-from=- .clang-format .editorconfig \
			.gitignore CHANGELOG.md CONTRIBUTING.md COPYING Documentation Makefile README.md \
			dkms.conf setup.cfg tests tools | tar -x -C "$1" --no-same-owner
	cp -r "$1/tools/packaging/debian" "$1"
	write_changelog "$builder" >"$1/debian/changelog"
	BUILDER=$builder awk '/^Maintainer:/ { $0 = "Maintainer: " ENVIRON["BUILDER"] } 1' \
		"$here/debian/control" >"$1/debian/control"
	sed "s/@VERSION@/$version/" "$here/$PACKAGE_NAME.spec.in" >"$1/$PACKAGE_NAME.spec"
}

# make_tarball DIR: DIR/$source_name.tar.gz, beside the directory that it holds.
make_tarball() {
	copy_source "$1/$source_name"
	tar -czf "$1/$source_name.tar.gz" -C "$1" --sort=name --owner=0 --group=0 "$source_name"
}

# deliver DIR FILE...
deliver() {
	local file

	for file in "${@:2}"; do
		mv "$file" "$1"
		say "made $1/${file##*/}"
	done
}

# prepare_output DIR
prepare_output() {
	mkdir -p "$1" && [ -w "$1" ] && return
	die "cannot write to $1"
}

# quietly COMMAND...: its output appears only if it fails.
quietly() {
	local output

	output=$(MAKEFLAGS='' "$@" 2>&1) && return
	echo "$output" >&2
	die "cannot build the packages"
}
