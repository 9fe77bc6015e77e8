#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Fails if the boot service of NVIDIA's OFED, under DESTDIR, would refuse to load this driver.
# This is also a scriptlet of the kmod package.
#
# Up to OFED 23.04, that service judges a module by its path or by the package that owns it, and
# ours cannot pass. To replace the vendor's module then would leave the next boot without IPoIB.
config=${DESTDIR-}/etc/infiniband/openib.conf

is_on() {
	grep -s "^[[:space:]]*$1=" "$config" | tail -n 1 | grep -q "=[\"']*yes"
}

if grep -qs 'does not belong to MLNX_OFED' "${DESTDIR-}/etc/init.d/openibd" &&
	is_on IPOIB_LOAD && ! is_on FORCE_MODE; then
	echo "ipoib-ng: this openibd loads only OFED's modules: set FORCE_MODE=yes in $config" >&2
	exit 1
fi
