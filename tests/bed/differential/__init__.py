# SPDX-License-Identifier: GPL-2.0
"""Seeded traffic on this driver and on the in-tree one. See Documentation/testing.md."""
