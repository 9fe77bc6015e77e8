# SPDX-License-Identifier: GPL-2.0
"""Which guest configurations a test runs on. Without a mark, that is 6.12 alone.

`make test` runs those on 6.12 that are not marked second_tier, and `make test-all` the rest too.
The configurations named in `full` are added by FULL=1.
"""

import pytest

from tests.bed.vm import PLAIN_CONFIGS

on = pytest.mark.on
everywhere = on(*PLAIN_CONFIGS)
every_kernel = on("6.12", "7.3", "debug", full=["6.1"])
from_the_oldest = on("6.12", "6.1", "5.10", "7.3", "debug")
stock_kernels = on("6.12", "7.3", full=["6.1", "debug"])
others_in_full = on("6.12", full=["6.1", "7.3", "debug"])
checked = on("debug")
also_checked = on("6.12", "debug")
checked_in_full = on("6.12", full=["debug"])
only_in_full = on(full=["6.12"])
# For a variant or a slow repetition of what the first tier already covers.
second_tier = pytest.mark.second_tier
# FULL=1 repeats every test that has a fabric with each accelerated path under its hosts. The
# first two do so on 6.12 in `make test-all` already, and the third never.
with_providers = pytest.mark.with_providers
with_connectx = with_providers("mlx5")
without_providers = pytest.mark.without_providers
# For a test that needs a fault, a counter or a limit that only the simulator's own verbs have.
without_connectx = without_providers("mlx5", "mlx5-verbs")
# The same for adapters on rdmavt, where the first two need a test that is marked for that kernel.
with_rdmavt = pytest.mark.with_rdmavt("6.12")
checked_with_rdmavt = pytest.mark.with_rdmavt("debug")
without_rdmavt = pytest.mark.without_rdmavt
