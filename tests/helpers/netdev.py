# SPDX-License-Identifier: GPL-2.0
"""What the kernel's netdev netlink family says of a host's ib0."""

RX, TX = 0, 1
TRAFFIC = {8: "rx_packets", 9: "rx_bytes", 10: "tx_packets", 11: "tx_bytes"}


def _dump(host, request, names):
    output = host.run(["netdevdump", *request]).stdout
    rows = [dict(map(int, field.split("=")) for field in line.split())
            for line in output.splitlines()]
    named = [{name: row[number] for number, name in names.items() if number in row} for row in rows]
    index = int(host.get("ifindex"))
    return [row for row in named if row.pop("ifindex", None) == index]


def napis(host):
    return {row["id"] for row in _dump(host, [11], {1: "ifindex", 2: "id"})}


def queue_napis(host):
    """For each (direction, queue), its NAPI or None."""
    rows = _dump(host, [10], {1: "id", 2: "ifindex", 3: "type", 4: "napi"})
    return {(row["type"], row["id"]): row.get("napi") for row in rows}


def pool_napis(host):
    """The NAPI of each pool that has not been destroyed, or None."""
    rows = _dump(host, [5], {2: "ifindex", 3: "napi", 6: "detached"})
    return [row.get("napi") for row in rows if "detached" not in row]


def totals(host):
    row, = _dump(host, [12], {1: "ifindex"} | TRAFFIC)
    return row


def queue_stats(host):
    """Under the names that `ethtool -S` has for them."""
    rows = _dump(host, [12, 1], {1: "ifindex", 3: "id"} | TRAFFIC)
    return {f"queue{row['id']}_{name}": row[name]
            for row in rows for name in TRAFFIC.values() if name in row}
