# SPDX-License-Identifier: GPL-2.0

# Another name lets the driver load beside the kernel's own.
IPOIB_NAME ?= ib_ipoib

# stats is first because it defines the tracepoints.
ipoib_parts := $(addprefix ipoib_, \
	stats main params link sysfs netdev ethtool genl port identity \
	tx emit hold icmp peer arp path mcast join \
	cm slot listen conn handshake qp shared \
	ud ah queue moderate sq rq rx packet frame bundle frag offload wire)

# IPOIB_ONE_UNIT=1 compiles all parts together, in a fifth of the time.
ipoib_objects := $(addsuffix .o,$(if $(IPOIB_ONE_UNIT),ipoib_unit,$(ipoib_parts)))

obj-m += $(IPOIB_NAME).o
$(IPOIB_NAME)-y := $(ipoib_objects)

ccflags-y += -I$(src) -I$(obj) -D'pr_fmt(fmt)=KBUILD_MODNAME ": " fmt'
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
