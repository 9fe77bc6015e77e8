# SPDX-License-Identifier: GPL-2.0
# make -s -f tools/driver-files.mk: print every file that the module is built from.
# The C files come in the order of Kbuild's list, which is that of the layers.

include Kbuild

folders := $(sort $(dir $(ipoib_parts)))
headers := $(filter-out ipoib_probes.h,$(sort $(wildcard $(patsubst ./%,%,$(folders:=*.h)))))

.DEFAULT_GOAL := print
.PHONY: print
print:
	@echo Kbuild tools/version.sh $(wildcard compat/probe*) $(ipoib_parts:=.c) $(headers)
