# SPDX-License-Identifier: GPL-2.0
"""Watching what a daemon does to a host."""

from contextlib import contextmanager


@contextmanager
def output_on_failure(*processes):
    try:
        yield
    except Exception:
        for process in processes:
            print(process.stdout, process.stderr)
        raise


def addresses(host, dev="ib0"):
    """Those that are ready for use; none if the interface has not been made yet."""
    if not host.exists(f"/sys/class/net/{dev}"):
        return []
    return [entry["local"] for entry in host.run(f"ip -j address show {dev}").json()[0]["addr_info"]
            if not entry.get("tentative")]
