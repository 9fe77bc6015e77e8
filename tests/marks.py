# SPDX-License-Identifier: GPL-2.0
"""Which guest configurations a test runs on. Without a mark, that is 6.12 alone.

Those named in `full` are added by `make test FULL=1`.
"""

import pytest

from tools.vm import CONFIGS

on = pytest.mark.on
everywhere = on(*CONFIGS)
every_kernel = on("6.12", "6.1", "7.3", "debug")
stock_kernels = on("6.12", "6.1", "7.3", full=["debug"])
checked = on("debug")
checked_in_full = on("6.12", full=["debug"])
only_in_full = on(full=["6.12"])
