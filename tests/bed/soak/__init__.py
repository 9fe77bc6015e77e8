# SPDX-License-Identifier: GPL-2.0
"""A seeded random mix of faults under checked traffic, and the test peer that takes part in it."""
