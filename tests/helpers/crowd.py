# SPDX-License-Identifier: GPL-2.0
"""Many connections on one host, from the test peer posing as many interfaces."""

from dataclasses import replace

from recovery import set_neighbours, wait_count
from tests.bed.soak.peer import Peer, Target
from tests.bed.vm import traffic

FIRST_QPN, FIRST_GUID = 0x700000, 0x0200530000000001
# As many REQs as the MAD layer's receive ring can take at once.
BATCH = 50


class Crowd:
    """Each has a GID of its own, or the host would close the idle ones as replaced."""

    def __init__(self, fabric, host):
        self.peer, self.host = Peer(fabric), host
        self._connected = self._introduced = 0

    def introduce(self, count):
        """Make the first ones known at the peer's true GID instead. Returns their addresses."""
        gid, self._introduced = self.peer.address[4:].hex(":"), count
        neighbours = {f"198.18.{number // 250}.{number % 250 + 1}":
                      f"80:{(FIRST_QPN + number).to_bytes(3, 'big').hex(':')}:{gid}"
                      for number in range(count)}
        self.host.run("ip route replace 198.18.0.0/16 dev ib0")
        set_neighbours(self.host, neighbours)
        before = self.host.counters()
        traffic.Endpoint(self.host, "udp-send", *neighbours, count=1).wait()
        wait_count(before, "ud_tx_udp", count)
        return list(neighbours)

    def connect(self, count, plain=False):
        offer = self.peer.plain_offer() if plain else self.peer.extended_offer()
        stats, target = self.host.stats(), Target.of(self.host)
        for done in range(1, count + 1):
            number, self._connected = self._connected, self._connected + 1
            self.peer.request(target, replace(offer, qpn=FIRST_QPN + number),
                              as_guid=0 if number < self._introduced else FIRST_GUID + number)
            if done % BATCH == 0 or done == count:
                wait_count(stats, "cm_established", done)
