# SPDX-License-Identifier: GPL-2.0
"""The instruction-counted benchmark: this driver, the in-tree driver and veth in one boot."""
