#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Prints the version of the tree that it is in: SERIES.DAY.NUMBER+COMMIT, and then .dirty if a
# tracked file has changed. NUMBER counts that day's commits, so a shallow clone needs little history.
# With "ng-" before it, it fits the 31 characters that ethtool has.
set -eu

SERIES=1.1
top=$(dirname "$0")/..

# Naming the repository keeps git from taking an enclosing one, and lets root read a user's.
# Without the optional locks, root leaves no index of its own there.
own_git() {
	TZ=UTC GIT_OPTIONAL_LOCKS=0 git --git-dir="$top/.git" --work-tree="$top" "$@"
}

# A commit from a clock that was behind counts towards the latest day before it.
day_and_number() {
	own_git rev-list --date-order --date=format-local:%y%m%d --format=%cd HEAD |
		awk '/^[0-9]/ { n++; if ($1 >= day) { day = $1; number = n } }
		     END { print day "." number }'
}

if [ -e "$top/VERSION" ]; then
	cat "$top/VERSION"
elif [ -e "$top/.git" ] && commit=$(own_git rev-parse -q --verify HEAD); then
	changes=$(own_git status --porcelain --untracked-files=no)
	printf '%s.%s+%.7s%s\n' $SERIES "$(day_and_number)" "$commit" "${changes:+.dirty}"
else
	echo $SERIES.0+unknown
fi
