#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# in-root.sh ROOT SHARED COMMAND...: run COMMAND in ROOT, with SHARED at its usual path.
# Start it in a mount namespace of its own.
set -eu
root=$1
shared=$2
shift 2
mkdir -p "$root$shared"
for dir in "$shared" /proc /dev; do
	mount --rbind "$dir" "$root$dir"
done
exec /usr/sbin/chroot "$root" "$@"
