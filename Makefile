# SPDX-License-Identifier: GPL-2.0

KDIR ?= /lib/modules/$(shell uname -r)/build
IPOIB_NAME ?= ib_ipoib
# Debian's own, which sees the packaged pytest and linters.
PYTHON ?= /usr/bin/python3
# BTF is optional, but kbuild fails if the kernel has it and pahole is missing.
WITHOUT_BTF := $(if $(shell command -v pahole),,CONFIG_DEBUG_INFO_BTF_MODULES=)

KBUILD_ARGS = -C $(KDIR) M=$(CURDIR) IPOIB_NAME=$(IPOIB_NAME) $(WITHOUT_BTF)
PICK_TESTS = $(if $(T),--test '$(T)')
PICK_KERNEL = $(if $(KERNEL),--kernel $(KERNEL))
PICK_TIMING = $(if $(TIMING),--timing '$(TIMING)')
PICK_PROVIDER = $(if $(PROVIDER),--provider $(PROVIDER))
SUITE = $(PYTHON) -m tests.bed.suite $(PICK_TESTS) $(PICK_KERNEL) $(PICK_TIMING) $(if $(FULL),--full)

define HELP
Build
  modules                ib_ipoib.ko; the default
      KDIR=dir             the kernel's build directory (default: the running kernel's)
      IPOIB_NAME=name      another name, to load it beside the kernel's own driver
      OFA_DIR=dir          a vendor's RDMA stack, or none (default: auto, under /usr/src)
      IPOIB_ONE_UNIT=0     compile each file by itself
  ipoibctl               tools/ipoibctl/ipoibctl; takes CC=, CFLAGS=, CPPFLAGS= and LDFLAGS=
  compile_commands.json  for clangd; takes KDIR=
  compile_commands       the same
  kernel-headers         check that KDIR has the kernel's headers
  clean                  remove what these have built; takes KDIR=

Install (Documentation/install.md)
  install                the module through DKMS, and ipoibctl
      KERNELS='a b'        for these kernel releases (default: the running one and newer ones)
      PREFIX=dir           where ipoibctl goes (default: /usr/local)
      OFA_DIR=dir          the vendor's RDMA stack, or none, or auto; it is remembered
      DESTDIR=dir          into this image, and not through DKMS but as modules_install does
  modules_install        the module alone, for one kernel, without DKMS; takes KDIR= and DESTDIR=
      INSTALL_MOD_PATH=dir the same as DESTDIR
  uninstall              bring the previous driver back; takes PREFIX= and DESTDIR=
  deb                    the Debian packages
      DEB_DIR=dir          where they go (default: here)
  rpm                    the RPMs; takes KDIR=
      RPM_DIR=dir          where they go (default: here)
      KMOD=0               without the one that has a built module
  dist                   the source tarball
      DIST_DIR=dir         where it goes (default: here)

Test, in QEMU (Documentation/testing.md)
  test                   the first tier of tests, on Linux 6.12, and the linters but checkpatch
      T=pattern            only the tests that match a pytest -k pattern, or a path under tests/
      KERNEL=name          only this configuration: 6.12, 6.1, 7.3, debug, rt, ppc64el, s390x,
                           6.12+swiotlb, 6.12+iommu; 6.12 or debug with +mlx5, +mlx5-verbs, +hfi1
                           or +rdmavt; 6.1+mlx5, 7.3+mlx5
      FULL=1               everything, with the slowest variants
      TIMING=name          give every host's adapter these timings: rack, busy-host, congested
                           or 100km (Documentation/simulator.md)
  test-all               both tiers; builds the checking kernel once; takes the same as test
      TIER=2               only what `make test` leaves out
  coverage               the driver's line and branch coverage, by file; takes T=
  lint                   the linters
      LINTERS='a b'        only these
      ALL=1                also compile for the other kernels and the checking kernel
  soak                   traffic under random faults
      SEED=n               replay a run
      FAULTS=n             how many (default: 1000)
      KERNEL=name          the configuration (default: debug)
      TIMING=name          these timings for every host (default: drawn from the seed)
  bench                  speed and memory, against the kernel's own driver; takes TIMING=
      BENCH='a b'          only the parts with one of these words in their name; --profile counts by function
  parity                 loss, delay and SA load on bad days, against the kernel's own driver
      PARITY='a b'         only the scenarios with one of these words in their name
      PROVIDER=name        on mlx5, mlx5-verbs or hfi1
      RDMAVT=1             on adapters whose verbs are the kernel's rdmavt
      TIMING=name          with these timings for every host
  differential           seeded timings and traffic, against the kernel's own driver
      SEED=n               the first seed; without SEEDS, only that one, with all its figures
      SEEDS=n              how many (default: 20)
      PROVIDER=name        on mlx5, mlx5-verbs or hfi1
  demo                   three simulated hosts run ping, iperf3 and a large multicast
      PROVIDER=mlx5        under the kernel's mlx5 drivers, on a model of a ConnectX
  setup                  install the Debian packages that these need

  help                   this list
      PYTHON=path          the interpreter for every target (default: /usr/bin/python3)
endef

.PHONY: modules ipoibctl compile_commands compile_commands.json clean kernel-headers
.PHONY: setup lint test test-all coverage demo bench parity differential soak help

.DEFAULT_GOAL := modules

modules: kernel-headers
	$(MAKE) $(KBUILD_ARGS) modules

ipoibctl:
	$(MAKE) -C tools/ipoibctl

compile_commands: compile_commands.json

compile_commands.json: kernel-headers
	$(MAKE) $(KBUILD_ARGS) IPOIB_ONE_UNIT=0 modules
	$(PYTHON) -B -m tools.compile_commands $(KDIR) $@

clean: kernel-headers
	$(MAKE) $(KBUILD_ARGS) clean
	$(MAKE) -C tools/ipoibctl clean

kernel-headers:
	@test -e $(KDIR)/Makefile || { \
		echo "No kernel headers in $(KDIR): install them, or set KDIR." >&2; exit 1; }

setup:
	@tests/bed/setup

lint: setup
	@$(PYTHON) -m tools.lint $(if $(ALL),--all) $(LINTERS)

test: setup
	@$(SUITE)

test-all: setup
	@$(SUITE) --all $(if $(filter 2,$(TIER)),--second-tier)

coverage: setup
	@$(PYTHON) -m tests.bed.coverage $(PICK_TESTS)

demo: setup
	@$(PYTHON) -u -m tests.bed.demo $(PICK_PROVIDER)

parity: setup
	@$(PYTHON) -u -m tests.bed.parity $(PICK_PROVIDER) \
		$(if $(RDMAVT),--rdmavt) $(PICK_TIMING) $(PARITY)

differential: setup
	@$(PYTHON) -u -m tests.bed.differential $(if $(SEED),--seed $(SEED)) \
		$(if $(SEEDS),--seeds $(SEEDS)) $(PICK_PROVIDER)

bench: setup
	@$(PYTHON) -u -m tests.bed.bench $(PICK_TIMING) $(BENCH)

soak: setup
	@$(PYTHON) -m tests.bed.soak $(if $(SEED),--seed $(SEED)) $(if $(FAULTS),--faults $(FAULTS)) \
		$(PICK_KERNEL) $(PICK_TIMING)

help:
	@:$(info $(HELP))

-include tools/packaging/install.mk
