#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# dkms-package.sh ROOT: lay out the files of the DKMS package, for debian/rules and the spec.
# shellcheck source=tools/packaging/contents.sh
. "${0%/*}/contents.sh"

copy_driver "$1/usr/src/$source_name"
install -D -t "$1$PACKAGED/tools/packaging" "$here"/{module,openibd}.sh
install -m 644 -t "$1$PACKAGED/tools/packaging" "$here"/{common,boot,vendor}.sh
