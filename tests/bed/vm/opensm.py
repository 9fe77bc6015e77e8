# SPDX-License-Identifier: GPL-2.0
"""An OpenSM on one adapter."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

from .adapter import Adapter
from .shell import Process
from .waiting import wait_for

# To an Omni-Path adapter, the simulator shows OpenSM's largest as the adapter's own.
MTU_CODES = {2048: 4, 4096: 5, 8192: 5, 10240: 5}
# A path query with QoS class 1 or 2 gets that SL, and any other gets SL 0.
QOS_POLICY = """\
qos-levels
    qos-level
        name: default
        sl: 0
    end-qos-level
    qos-level
        name: urgent
        sl: 1
    end-qos-level
    qos-level
        name: bulk
        sl: 2
    end-qos-level
end-qos-levels

qos-match-rules
    qos-match-rule
        qos-class: 1
        qos-level-name: urgent
    end-qos-match-rule
    qos-match-rule
        qos-class: 2
        qos-level-name: bulk
    end-qos-match-rule
end-qos-match-rules
"""
# OpenSM maps SL n to VL n by default. These put VL 1 before the others, without a limit.
QOS_OPTIONS = {"qos": "TRUE", "qos_high_limit": 255, "qos_vlarb_high": "1:64",
               "qos_vlarb_low": "0:64,2:64,3:64,4:64,5:64,6:64,7:64"}


def default_partition(mtu: int = 2048) -> str:
    return f"Default=0x7fff, ipoib, mtu={MTU_CODES[mtu]} : ALL=full;\n"


class SubnetManager:
    def __init__(self, adapter: Adapter, lmc: int = 0, qos: bool | str = False) -> None:
        """Every start() has this LMC, and with qos the policy QOS_POLICY or the one given."""
        self.adapter = adapter
        self.guest = adapter.guest
        # OpenSM's cache is here too, so LIDs survive a restart.
        self.directory = f"/run/opensm-{adapter.name}"
        self.partitions = default_partition()
        self.lmc = lmc
        self.qos = qos
        # Set when it may differ from one that is newly started without options.
        self.altered = False
        self.process: Process | None = None

    @property
    def running(self) -> bool:
        return self.process is not None and self.process.running

    def start(self, partitions: str | None = None, **options: object) -> None:
        """The options are those of opensm.conf, such as sm_priority=5."""
        self.partitions = self.partitions if partitions is None else partitions
        self.altered = bool(options)
        settings: dict[str, object] = {
            "guid": f"{self.adapter.guid:#x}", "log_file": f"{self.directory}/log",
            "force_log_flush": "TRUE", "accum_log_file": "FALSE", "dump_files_dir": self.directory,
            "partition_config_file": f"{self.directory}.partitions",
            "sminfo_polling_timeout": 500, "lmc": self.lmc}
        if self.qos:
            policy = f"{self.directory}.policy"
            self.guest.write(policy, self.qos if isinstance(self.qos, str) else QOS_POLICY)
            settings.update(QOS_OPTIONS, qos_policy_file=policy)
        settings |= options
        self._forget_lids_unless(f"lmc {settings['lmc']}")
        self.guest.write(f"{self.directory}.partitions", self.partitions)
        self.guest.write(f"{self.directory}.conf",
                         "".join(f"{key} {value}\n" for key, value in settings.items()))
        self.process = self.guest.start(
            f"mkdir -p {self.directory}; OSM_CACHE_DIR={self.directory} "
            f"exec opensm -F {self.directory}.conf")
        # It outlives the test that started it; the fabric decides when it ends.
        self.guest.processes.remove(self.process)
        self.process.wait_output("Entering DISCOVERING state")

    def _forget_lids_unless(self, setting: str) -> None:
        """The cache holds ranges of LIDs, which suit only the LMC that they were given under."""
        cache = f"{self.directory}/guid2lid"
        if (self.guest.exists(cache)
                and setting not in self.guest.read(f"{self.directory}.conf").splitlines()):
            self.guest.write(cache, "")

    def wait_master(self) -> None:
        """Wait until it has taken charge and finished a sweep."""
        wait_for(lambda: "SUBNET UP" in self.log(), f"the SM on {self.adapter.name} to sweep", 120)

    def stop(self) -> None:
        """End it at once, as a crash would."""
        if self.process:
            self.process.kill()
        self.process = None

    def restart(self, partitions: str | None = None, **options: object) -> None:
        self.stop()
        self.start(partitions, **options)

    def signal(self, number: int) -> None:
        """SIGSTOP and SIGCONT silence it and bring it back."""
        if not self.process:
            raise RuntimeError(f"no subnet manager runs on {self.adapter.name}")
        self.altered = True
        self.process.signal(number)

    @contextmanager
    def paused(self) -> Iterator[None]:
        process = self.process
        if process:
            process.signal(signal.SIGSTOP)
        yield
        if process:
            process.signal(signal.SIGCONT)

    def sweep(self) -> None:
        """Have it read its files again and start a heavy sweep."""
        self.signal(signal.SIGHUP)

    def set_partitions(self, partitions: str) -> None:
        """Change the partition file under a running subnet manager. Poll for the effect."""
        self.partitions = partitions
        self.guest.write(f"{self.directory}.partitions", partitions)
        self.sweep()

    def log(self) -> str:
        return self.guest.read(f"{self.directory}/log")
