# SPDX-License-Identifier: GPL-2.0
# See Documentation/install.md.

PREFIX ?= /usr/local
DESTDIR ?= $(INSTALL_MOD_PATH)
DEB_DIR ?= $(CURDIR)
RPM_DIR ?= $(CURDIR)
DIST_DIR ?= $(CURDIR)

FROM_SOURCE = PREFIX='$(PREFIX)' KERNELS='$(KERNELS)' DESTDIR='$(DESTDIR)' \
	tools/packaging/from-source.sh

.PHONY: install modules_install uninstall deb rpm dist

install: $(if $(DESTDIR),modules)
	@$(FROM_SOURCE) install '$(KDIR)'

modules_install: modules
	@DESTDIR='$(DESTDIR)' tools/packaging/prebuilt.sh install '$(KDIR)'

uninstall:
	@$(FROM_SOURCE) uninstall

deb:
	@tools/packaging/deb.sh '$(DEB_DIR)'

rpm:
	@tools/packaging/rpm.sh '$(RPM_DIR)' $(if $(filter 0,$(KMOD)),,'$(KDIR)')

dist:
	@tools/packaging/dist.sh '$(DIST_DIR)'
