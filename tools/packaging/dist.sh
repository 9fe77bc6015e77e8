#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# dist.sh DIR: make the source tarball there.
# shellcheck source=tools/packaging/contents.sh
. "${0%/*}/contents.sh"

prepare_output "$1"
make_stage
make_tarball "$stage"
deliver "$1" "$stage"/*.tar.gz
