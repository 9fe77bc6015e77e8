# SPDX-License-Identifier: GPL-2.0
# See Documentation/install.md.

PREFIX ?= /usr/local
DEB_DIR ?= $(CURDIR)

.PHONY: install uninstall deb

install uninstall:
	@PREFIX='$(PREFIX)' KERNELS='$(KERNELS)' tools/packaging/from-source.sh $@

deb:
	@tools/packaging/deb.sh '$(DEB_DIR)'
