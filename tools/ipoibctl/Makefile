# SPDX-License-Identifier: GPL-2.0
# make [all|install|clean] [O=directory to build in] [PREFIX=/usr/local] [DESTDIR=]
# It needs libmnl-dev, and honours CC, CFLAGS, CPPFLAGS, LDFLAGS and LDLIBS.

here := $(dir $(lastword $(MAKEFILE_LIST)))
top := $(here)../..

O ?= .
PREFIX ?= /usr/local
CFLAGS ?= -O2 -D_FORTIFY_SOURCE=2 -fstack-protector-strong

sources := $(sort $(wildcard $(here)*.c))
headers := $(wildcard $(here)*.h $(top)/*.h $(top)/common/*.h)
version := $(shell sh $(top)/tools/version.sh)
# A commit changes the version, and no source.
.PHONY: $(shell grep -sqa 'ipoibctl $(version)$$' $(O)/ipoibctl || echo $(O)/ipoibctl)

.PHONY: all install clean

all: $(O)/ipoibctl

# As one unit, like the driver: the compiler starts, and reads the system's headers, only once.
$(O)/ipoibctl: $(sources) $(headers)
	@mkdir -p $(O)
	printf '#include "%s"\n' $(sources) | $(CC) -D_GNU_SOURCE -DIPOIB_VERSION='"$(version)"' \
		-I$(top) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) -o $@ -x c - -x none -lmnl $(LDLIBS)

install: all
	install -D -m 755 -t "$(DESTDIR)$(PREFIX)/sbin" $(O)/ipoibctl
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/share/man/man8" $(here)ipoibctl.8
	install -D -m 644 $(here)completion.bash \
		"$(DESTDIR)$(PREFIX)/share/bash-completion/completions/ipoibctl"
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/lib/systemd/system" \
		$(here)ipoibctl-metrics.service $(here)ipoibctl-metrics.timer
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/share/ipoibctl" $(here)alerts.yml
	install -m 755 -t "$(DESTDIR)$(PREFIX)/share/ipoibctl" $(top)/tools/check_hosts.py

clean:
	rm -f $(O)/ipoibctl
