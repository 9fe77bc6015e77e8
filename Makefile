# SPDX-License-Identifier: GPL-2.0

KDIR ?= /lib/modules/$(shell uname -r)/build
IPOIB_NAME ?= ib_ipoib
# Debian's own, which sees the packaged pytest and linters.
PYTHON ?= /usr/bin/python3
# BTF is optional, but kbuild fails if the kernel has it and pahole is missing.
WITHOUT_BTF := $(if $(shell command -v pahole),,CONFIG_DEBUG_INFO_BTF_MODULES=)

.PHONY: modules clean kernel-headers setup lint test demo bench soak

.DEFAULT_GOAL := modules

modules clean: kernel-headers
	$(MAKE) -C $(KDIR) M=$(CURDIR) IPOIB_NAME=$(IPOIB_NAME) $(WITHOUT_BTF) $@

kernel-headers:
	@test -e $(KDIR)/Makefile || { \
		echo "No kernel headers in $(KDIR): install them, or set KDIR." >&2; exit 1; }

setup:
	@tools/setup

lint: setup
	@$(PYTHON) -m tools.lint $(LINTERS)

test: setup
	@$(PYTHON) -m tools.suite $(if $(T),--test '$(T)') $(if $(KERNEL),--kernel $(KERNEL)) \
		$(if $(FULL),--full)

demo: setup
	@$(PYTHON) -u -m tools.demo

bench: setup
	@$(PYTHON) -u -m tools.bench $(BENCH)

soak: setup
	@$(PYTHON) -m tools.soak $(if $(SEED),--seed $(SEED)) $(if $(FAULTS),--faults $(FAULTS)) \
		$(if $(KERNEL),--kernel $(KERNEL))

-include tools/packaging/install.mk
