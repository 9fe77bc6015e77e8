# SPDX-License-Identifier: GPL-2.0

# Another name lets the driver load beside the kernel's own.
IPOIB_NAME ?= ib_ipoib

# The layers, from the top down. This is the only list of the driver's files: the packages, the
# tests and `make lint` read it. Headers are ipoib.h and those in the folders.
ipoib_parts := ipoib_main
ipoib_parts += admin/sysfs admin/rtnl admin/genl admin/ethtool admin/counters admin/lookup admin/vf
ipoib_parts += admin/debugfs admin/iface admin/classes admin/settings
ipoib_parts += netdev/port netdev/identity netdev/sizes netdev/tx netdev/tx_quick netdev/tx_build
ipoib_parts += netdev/tx_csum netdev/pmtu netdev/poll netdev/rx netdev/merge
ipoib_parts += ipoib_cm
ipoib_parts += cm/req cm/route cm/retry cm/dry cm/limit cm/spread cm/conn cm/handshake cm/qp
ipoib_parts += cm/events cm/srq cm/train cm/report
ipoib_parts += ipoib_arp
ipoib_parts += neigh/table neigh/mcast neigh/join neigh/group neigh/watch neigh/question
ipoib_parts += neigh/query neigh/path neigh/peer
ipoib_parts += ipoib_ib
ipoib_parts += ib/provider/provider ib/provider/feed ib/ud/ud_qp ib/ud/ud_class
ipoib_parts += ib/channel ib/coalesce
ipoib_parts += ib/send/hold ib/send/sq ib/send/short ib/send/window ib/send/fq
ipoib_parts += ib/recv/rq ib/recv/rx_buf ib/recv/pool
ipoib_parts += ib/ah ib/affinity ib/layout
ipoib_parts += ipoib_frag
ipoib_parts += packet/gro packet/big packet/meta packet/tunnel packet/offload
ipoib_parts += packet/bundle packet/frame packet/header packet/parse packet/wire
ipoib_parts += common/link common/monitor common/params common/work common/stats
ipoib_parts += compat/pool

# All parts are compiled as one unit, which takes a fifth of the time and lets the compiler inline
# across files. IPOIB_ONE_UNIT=0 compiles each by itself, for linters and editors.
IPOIB_ONE_UNIT ?= 1
ipoib_objects := $(addsuffix .o,$(if $(filter-out 0,$(IPOIB_ONE_UNIT)),ipoib_unit,$(ipoib_parts)))

obj-m += $(IPOIB_NAME).o
$(IPOIB_NAME)-y := $(ipoib_objects)

ccflags-y += -I$(src) -I$(obj) -D'pr_fmt(fmt)=KBUILD_MODNAME ": " fmt'
ccflags-y += -DIPOIB_VERSION='"$(shell $(CONFIG_SHELL) $(src)/tools/version.sh)"'
# A packet passes through some forty short functions, which gcc would mostly not inline.
ccflags-y += $(call cc-option,--param=max-inline-insns-auto=80)
ifeq ($(IPOIB_NAME),ib_ipoib)
ccflags-y += -DIPOIB_REPLACES_IN_TREE
endif

# A vendor's RDMA stack replaces the kernel's, so its headers and symbols come first. If the search
# fails, the rule for the probes repeats it and stops the build; an error here would stop clean too.
ofa_search = UTS_MACHINE=$(UTS_MACHINE) $(CONFIG_SHELL) $(src)/compat/probe_stack.sh \
	     $(KERNELRELEASE)
ofa_found = $(if $(KERNELRELEASE),$(shell $(ofa_search) 2>/dev/null))
ofa_named := $(filter-out auto,$(OFA_DIR))
ofa_path := $(if $(filter /% ~%,$(ofa_named)),,$(src)/)$(ofa_named)
ofa := $(abspath $(if $(ofa_named),$(wildcard $(ofa_path)),$(ofa_found)))

ifeq ($(OFA_DIR),none)
ofa :=
else ifneq ($(ofa_named)$(ofa),)
ifneq ($(words $(wildcard $(ofa:=/Module.symvers) $(ofa:=/include/rdma/ib_verbs.h))),2)
$(error $(or $(ofa_named),$(ofa)) is not a built RDMA stack: it needs Module.symvers and include/rdma)
endif
# With ccflags-y, the kernel's own RDMA headers would still be found first.
LINUXINCLUDE := -I$(ofa)/include -I$(ofa)/include/uapi $(LINUXINCLUDE)
KBUILD_EXTRA_SYMBOLS += $(ofa)/Module.symvers
ccflags-y += $(shell grep -qw mlx_backport_dependency_symbol $(ofa)/Module.symvers && \
		     echo -DIPOIB_HAVE_MLX_COMPAT)
endif
ccflags-y += -DIPOIB_RDMA_HEADERS='"$(or $(ofa),kernel)"'

# Nothing reads IPOIB_KERNEL: it changes the command, so that another kernel is probed afresh.
# The last option makes gcc report an error within a macro at the probe that uses it.
quiet_cmd_ipoib_probe = PROBE   $@
      cmd_ipoib_probe = $(CONFIG_SHELL) $< $(CC) $(NOSTDINC_FLAGS) $(LINUXINCLUDE) \
			$(KBUILD_CPPFLAGS) $(KBUILD_CFLAGS) -DIPOIB_KERNEL=$(KERNELRELEASE) \
			$(if $(CONFIG_CC_IS_CLANG),,-ftrack-macro-expansion=0) > $@

$(obj)/ipoib_probes.h: $(src)/compat/probe.sh $(wildcard $(src)/compat/probes*.sh) \
		       $(ofa:=/Module.symvers) FORCE
	$(if $(ofa_named)$(ofa),,@$(ofa_search))
	$(call if_changed,ipoib_probe)

quiet_cmd_ipoib_unit = GEN     $@
      cmd_ipoib_unit = printf '\043include "%s.c"\n' $(ipoib_parts) > $@

$(obj)/ipoib_unit.c: FORCE
	$(call if_changed,ipoib_unit)

$(addprefix $(obj)/,$(ipoib_objects)): $(obj)/ipoib_probes.h
targets += ipoib_probes.h ipoib_unit.c
