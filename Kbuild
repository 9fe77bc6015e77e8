# SPDX-License-Identifier: GPL-2.0

# Another name lets the driver load beside the kernel's own.
IPOIB_NAME ?= ib_ipoib

# The layers, from the top down. This is the only list of the driver's files: the packages, the
# tests and `make lint` read it. Headers are ipoib.h and those in the folders.
ipoib_parts := ipoib_main
ipoib_parts += admin/sysfs admin/rtnl admin/genl admin/ethtool admin/counters admin/lookup admin/vf
ipoib_parts += admin/iface admin/settings
ipoib_parts += netdev/port netdev/identity netdev/tx netdev/tx_quick netdev/tx_build netdev/tx_csum
ipoib_parts += netdev/pmtu netdev/poll netdev/rx netdev/merge
ipoib_parts += ipoib_cm
ipoib_parts += cm/req cm/retry cm/dry cm/limit cm/conn cm/handshake cm/qp cm/events cm/srq
ipoib_parts += cm/sink
ipoib_parts += ipoib_arp
ipoib_parts += neigh/mcast neigh/join neigh/group neigh/watch neigh/path neigh/peer neigh/hold
ipoib_parts += ipoib_ib
ipoib_parts += ib/provider ib/feed ib/ud_qp
ipoib_parts += ib/channel ib/coalesce ib/lag ib/sq ib/backlog ib/bql ib/rq ib/rx_buf ib/pool
ipoib_parts += ib/ah ib/affinity
ipoib_parts += ipoib_frag
ipoib_parts += packet/big packet/meta packet/tunnel packet/offload
ipoib_parts += packet/bundle packet/frame packet/header packet/parse packet/wire
ipoib_parts += common/link common/params common/work common/stats

# All parts are compiled as one unit, which takes a fifth of the time and lets the compiler inline
# across files. IPOIB_ONE_UNIT=0 compiles each by itself, for linters and editors.
IPOIB_ONE_UNIT ?= 1
ipoib_objects := $(addsuffix .o,$(if $(filter-out 0,$(IPOIB_ONE_UNIT)),ipoib_unit,$(ipoib_parts)))

obj-m += $(IPOIB_NAME).o
$(IPOIB_NAME)-y := $(ipoib_objects)

ccflags-y += -I$(src) -I$(obj) -D'pr_fmt(fmt)=KBUILD_MODNAME ": " fmt'
# A packet passes through some forty short functions, which gcc would mostly not inline.
ccflags-y += $(call cc-option,--param=max-inline-insns-auto=80)
ifeq ($(IPOIB_NAME),ib_ipoib)
ccflags-y += -DIPOIB_REPLACES_IN_TREE
endif

quiet_cmd_ipoib_probe = PROBE   $@
      cmd_ipoib_probe = $(CONFIG_SHELL) $< $(CC) $(NOSTDINC_FLAGS) $(LINUXINCLUDE) \
			$(KBUILD_CPPFLAGS) $(KBUILD_CFLAGS) > $@

$(obj)/ipoib_probes.h: $(src)/tools/compat/probe.sh FORCE
	$(call if_changed,ipoib_probe)

quiet_cmd_ipoib_unit = GEN     $@
      cmd_ipoib_unit = printf '\043include "%s.c"\n' $(ipoib_parts) > $@

$(obj)/ipoib_unit.c: FORCE
	$(call if_changed,ipoib_unit)

$(addprefix $(obj)/,$(ipoib_objects)): $(obj)/ipoib_probes.h
targets += ipoib_probes.h ipoib_unit.c
