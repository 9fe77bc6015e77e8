# SPDX-License-Identifier: GPL-2.0
"""The test bed: the simulator, its guests, and the programs that measure and stress the driver."""
