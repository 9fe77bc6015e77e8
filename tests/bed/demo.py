# SPDX-License-Identifier: GPL-2.0
"""Three hosts on a simulated fabric, doing real work with real programs."""

import argparse
import re
from collections.abc import Iterator
from contextlib import contextmanager

from .vm import PATHS, Config, Fabric, Guest, Host, traffic

TRANSPORTS = {"ud": "UD (datagrams)", "rc": "RC (a connection)", "uc": "UC (a connection)"}
DRIVER_TITLES = {"ours": "this driver", "intree": "in-tree driver"}
GROUP = "239.192.0.1"
PORT = 5001
MULTICAST_BYTES = 65000


def title(host: Host) -> str:
    return f"{host.name} ({DRIVER_TITLES[host.driver]})"


def adapter_driver(host: Host) -> str:
    return "mlx5_core and mlx5_ib" if host.adapter.is_connectx else "the simulator's own verbs"


@contextmanager
def step(sender: Host, text: str) -> Iterator[None]:
    """Announce a step, and then say what the sender's adapter saw of it."""
    print(f"\n{text}")
    before = sender.counters()
    yield
    sent = before.delta()
    for key, name in TRANSPORTS.items():
        if messages := sent[f"{key}_tx_messages"]:
            print(f"    {sender.name} sent on {name}: {sent[f'{key}_tx_bytes']:,} bytes "
                  f"in {messages:,} messages")


def ping(source: Host, target: Host, *options: str, size: int = 56) -> None:
    command = " ".join(["ping", *options, "-s", str(size)])
    with step(source, f"{command}: {title(source)} to {title(target)}"):
        output = source.ping(target, *options, count=3, size=size).stdout
        print(*(f"    {line}" for line in re.findall(r".* received.*", output)))


def iperf(source: Host, target: Host) -> None:
    with step(source, f"iperf3: {title(source)} to {title(target)}"):
        server = target.start("iperf3 --server --one-off --forceflush")
        server.wait_output("listening")
        report = source.run(f"iperf3 --client {target.ipv4} --time 2 --json").json()
        server.wait()
        total = report["end"]["sum_received"]
        print(f"    {total['bytes']:,} bytes arrived, at {total['bits_per_second'] / 1e6:,.0f} "
              "Mbit/s (simulated: this says nothing of hardware)")


def multicast(source: Host, members: list[Host], size: int) -> None:
    for member in members:
        traffic.join(source, member, GROUP)
    with step(source, f"one multicast datagram of {size:,} bytes from {title(source)}"):
        receivers = [traffic.Endpoint(member, "udp-recv", GROUP, port=PORT, count=1)
                     for member in members]
        traffic.Endpoint(source, "udp-send", GROUP, port=PORT, count=1, size=size).wait()
        for member, receiver in zip(members, receivers):
            print(f"    {title(member)} got {receiver.wait().bytes:,} bytes, each one checked")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m tests.bed.demo", description=__doc__)
    parser.add_argument("--provider", choices=PATHS, default="",
                        help="mlx5: the kernel's mlx5 drivers, on a model of a ConnectX")
    config = Config(provider=parser.parse_args().provider)
    print("Booting Linux 6.12 in QEMU. The first run downloads and builds what it needs.",
          flush=True)
    with Guest(config) as guest:
        print("Starting the simulated switch, OpenSM and three hosts.", flush=True)
        fabric = Fabric(guest)
        first, second, peer = hosts = fabric.hosts("ours", "ours", "intree", mode="connected")
        for host in hosts:
            print(f"    {title(host)}: {host.ipv4}, LID {host.adapter.lid}, "
                  f"{host.get('mode')} mode, MTU {host.get('mtu')}, "
                  f"on {adapter_driver(host)}")
        for target in (second, peer):
            ping(first, target)
        for source, target in ((first, second), (first, peer), (peer, first)):
            iperf(source, target)
        ping(first, peer, "-M", "do", size=65492)
        multicast(first, [second, peer], MULTICAST_BYTES)
        fabric.close()
    print("\nAll unloaded, with no kernel warning and no verbs object left behind.")


if __name__ == "__main__":
    main()
