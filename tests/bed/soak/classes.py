# SPDX-License-Identifier: GPL-2.0
"""A host's traffic classes. They go with its interface, so the kernel is asked for their state."""

from ..vm import Host

# The priorities that flows have, beside 0.
URGENT, BULK = 4, 5
USUAL_MQPRIO, USUAL_QOS_CLASSES = "num_tc 3 map 0 0 0 0 1 2", "0 1 2"


def mqprio_handle(host: Host) -> str:
    """It is empty if the host has no such qdisc."""
    words = host.run("tc qdisc show dev ib0 root").stdout.split()
    return words[2] if words[1:2] == ["mqprio"] else ""


def set_mqprio(host: Host, options: str = USUAL_MQPRIO) -> None:
    """mqprio cannot be changed in place, so its replacement needs another handle."""
    handle = "2:" if mqprio_handle(host) == "1:" else "1:"
    host.run(f"tc qdisc replace dev ib0 root handle {handle} mqprio {options} hw 1")


def remove_mqprio(host: Host) -> bool:
    """Returns whether there was one."""
    if not mqprio_handle(host):
        return False
    host.run("tc qdisc del dev ib0 root")
    return True


def set_usual(host: Host) -> None:
    set_mqprio(host)
    host.set("qos_classes", USUAL_QOS_CLASSES)
