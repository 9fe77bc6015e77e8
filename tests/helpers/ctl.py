# SPDX-License-Identifier: GPL-2.0
"""Running ipoibctl and reading what it prints."""

import ipaddress
import json
import re

from tests.bed.vm import wait_for
from tests.bed.vm.cache import CHECKOUT

MANUAL = CHECKOUT / "tools/ipoibctl/ipoibctl.8"
# The guest's own modules would load the in-tree driver at the next boot.
CHECK = ["ipoibctl", "--json", "check", "--skip", "next-boot"]
WITHOUT_NET_ADMIN = ["setpriv", "--bounding-set", "-net_admin"]


def ask(shell, *words):
    return shell.run(["ipoibctl", "--json", *words]).json()


def gid(host):
    return str(ipaddress.IPv6Address(bytes.fromhex(host.get("address").replace(":", ""))[4:]))


def guid(host):
    return f"0x{host.adapter.guid:016x}"


def peer(host, other):
    return next((row for row in ask(host, "peers", "--ip", "ib0") if row["gid"] == gid(other)), {})


def wait_peer(host, other, **expected):
    return wait_for(lambda: (row := peer(host, other)).items() >= expected.items() and row,
                    f"a peer with {expected}")


def table(shell, *words):
    """Cut at the columns that are blank in every line, so that a crooked table is misread."""
    lines = shell.run(["ipoibctl", *words]).stdout.splitlines()
    assert not any(line.endswith(" ") for line in lines)
    last = lines[0].index("LAST-ERROR")
    used = "".join(" " if all(line[i] == " " for line in lines) else "x" for i in range(last))
    spans = [slice(*column.span()) for column in re.finditer("x+", used)] + [slice(last, None)]
    return [{lines[0][span].strip(): line[span].strip() for span in spans} for line in lines[1:]]


def tags(manual):
    """The words that a piece of the manual page defines."""
    lines = re.findall(r"^\.TP\n\.\w+ (.*)", manual.replace("\\-", "-"), re.MULTILINE)
    return set(re.findall(r"[\w-]+", " ".join(lines)))


def assert_fails(shell, command, status, message):
    result = shell.run(command, check=False)
    assert (result.returncode, result.stdout) == (status, "") and message in result.stderr, result


def name_hosts(fabric, names):
    """Have the guest resolve these addresses' names, and ask no server for others."""
    fabric.override("/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files\n")
    fabric.override("/etc/hosts", "".join(f"{ip} {name}\n" for ip, name in names.items()))


class Monitor:
    """ipoibctl monitor, once it listens. Its namespace must have an interface."""

    def __init__(self, shell, *words, under=()):
        self.process = shell.start([*under, "ipoibctl", "--json", "monitor", *words])
        self.process.wait_output("\n")

    def events(self, **having):
        lines = self.process.stdout.split("\n")[:-1]
        return [event for event in map(json.loads, lines) if event.items() >= having.items()]

    def wait(self, **having):
        return wait_for(lambda: self.events(**having), f"an event with {having}")[0]
