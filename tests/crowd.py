# SPDX-License-Identifier: GPL-2.0
"""Many connections on one host, from the test peer posing as many interfaces."""

from dataclasses import replace

from recovery import set_neighbours
from tools.soak.peer import Peer, Target
from tools.vm import wait_for

FIRST_QPN = 0x700000


class Crowd:
    def __init__(self, fabric, host):
        self.peer, self.host = Peer(fabric), host
        self.addresses = []

    def request(self, count, plain=False, target=None):
        """Each REQ names a QPN of its own. Returns the connections' numbers."""
        offer = self.peer.plain_offer() if plain else self.peer.extended_offer()
        target, first = target or Target.of(self.host), len(self.addresses)
        numbers = range(first, first + count)
        self.addresses += [f"198.18.{number // 250}.{number % 250 + 1}" for number in numbers]
        return [self.peer.request(target, replace(offer, qpn=FIRST_QPN + number))
                for number in numbers]

    def connect(self, count, **options):
        stats = self.host.stats()
        # In batches that the MAD layer's receive ring can take.
        for done in range(0, count, 50):
            self.request(min(50, count - done), **options)
            wait_for(lambda: stats.delta()["cm_established"] >= min(done + 50, count),
                     f"{count} connections")

    def introduce(self):
        """Make them the host's neighbours, at self.addresses."""
        gid = self.peer.address[4:].hex(":")
        self.host.run("ip route replace 198.18.0.0/16 dev ib0")
        set_neighbours(self.host, {
            address: f"80:{(FIRST_QPN + number).to_bytes(3, 'big').hex(':')}:{gid}"
            for number, address in enumerate(self.addresses)})
