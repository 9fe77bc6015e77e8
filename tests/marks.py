# SPDX-License-Identifier: GPL-2.0
"""Which guest configurations a test runs on. Without a mark, that is 6.12 alone."""

import pytest

from tools.vm import CONFIGS

on = pytest.mark.on
everywhere = on(*CONFIGS)
every_kernel = on("6.12", "6.1", "7.3", "debug")
checked = on("debug")
