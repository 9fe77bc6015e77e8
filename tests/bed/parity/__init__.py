# SPDX-License-Identifier: GPL-2.0
"""The same bad days on this driver and on the in-tree one. See Documentation/testing.md."""
