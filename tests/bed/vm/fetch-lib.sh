# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Unpacking Debian packages into the cache, without installing them.

say() {
	echo "[fetch] $*" >&2
}

# mirror_of SUITE: the host's own.
mirror_of() {
	local label=Debian

	[[ $1 != *-security ]] || label=Debian-Security
	# shellcheck disable=SC2016
	apt-get indextargets --format '$(REPO_URI)' "Label: $label" | sort -u | head -n1
}

# use_suites ARCHITECTURE SUITE...: point apt at these, with nothing installed. Its state is in apt/.
use_suites() {
	local suite key=/usr/share/keyrings/debian-archive-keyring.gpg

	mkdir -p apt/lists/partial apt/none
	touch apt/status
	for suite in "${@:2}"; do
		echo "deb [signed-by=$key] $(mirror_of "$suite") $suite main"
	done >apt/sources.list
	cat >apt/conf <<-EOF
		Dir::State "$PWD/apt";
		Dir::State::status "$PWD/apt/status";
		Dir::Cache "$PWD/apt";
		Dir::Etc::sourcelist "$PWD/apt/sources.list";
		Dir::Etc::sourceparts "$PWD/apt/none";
		Dir::Etc::preferencesparts "$PWD/apt/none";
		APT::Sandbox::User "$(id -un)";
		APT::Architecture "$1";
		APT::Architectures "$1";
		Acquire::Languages "none";
	EOF
	export APT_CONFIG=$PWD/apt/conf
	say "reading the package lists of ${*:2} for $1"
	apt-get -qq --error-on=any update
}

# depends_on PACKAGE REGEX: the dependencies of PACKAGE that match.
depends_on() {
	apt-cache depends "$1" | awk '/Depends:/ { print $2 }' | grep -E "$2" | sort -u
}

# unpack_debs DEBS ROOT: unpack every package in DEBS under ROOT, then drop DEBS.
unpack_debs() {
	local deb

	mkdir -p "$2"
	for deb in "$1"/*.deb; do
		[ -e "$deb" ] || continue
		dpkg-deb --fsys-tarfile "$deb" |
			tar -x -C "$2" --keep-directory-symlink --exclude=./usr/share/doc
	done
	rm -rf "$1"
}

# unpack ROOT PACKAGE...: just these packages.
unpack() {
	local root=$1

	shift
	say "downloading $*"
	mkdir -p "$root.debs"
	(cd "$root.debs" && apt-get -qq -o APT::Sandbox::User="$(id -un)" download "$@")
	unpack_debs "$root.debs" "$root"
}

# unpack_with_depends ROOT PACKAGE...: also whatever they need that apt's status file lacks.
unpack_with_depends() {
	local root=$1

	shift
	say "downloading $* and their dependencies"
	mkdir -p "$root.debs/partial"
	apt-get -qq -y -o APT::Sandbox::User="$(id -un)" -o Debug::NoLocking=1 \
		-o Dir::Cache::archives="$root.debs" --no-install-recommends \
		--download-only --reinstall install "$@"
	unpack_debs "$root.debs" "$root"
}

# usr_merged ROOT: an empty root in which /bin and the like are links into /usr.
usr_merged() {
	local dir

	for dir in bin sbin lib lib64; do
		mkdir -p "$1/usr/$dir"
		ln -sfn "usr/$dir" "$1/$dir"
	done
}

# Turn a build's output into an occasional line.
show_progress() {
	local steps=0

	while read -r _; do
		((++steps % 200)) || say "$steps build steps done"
	done
}
