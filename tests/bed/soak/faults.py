# SPDX-License-Identifier: GPL-2.0
"""The faults. Each draws only on the generator that it is given, and says what it did."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from random import Random

from ..vm import Host, wait_for
from . import classes, peer, wire
from .subnet import CHILD_PKEY
from .testbed import ALLOCATORS, Testbed

CM_MESSAGES = ("req", "mra", "rej", "rep", "rtu", "dreq", "drep")
TRANSPORTS = ("ud", "rc", "uc")
VERBS = ("alloc_pd", "create_cq", "modify_cq", "create_qp", "modify_qp", "create_srq", "create_ah",
         "attach_mcast", "post_send", "post_recv", "post_srq_recv")
EVENTS = ("client_reregister", "sm_change", "lid_change", "pkey_change", "gid_change")
UD_MTU = 2048
Action = Callable[[Testbed, Host, Random], str]


@dataclass(frozen=True)
class Fault:
    """One that `removes` an interface comes last in its round."""

    action: Action
    weight: float
    removes: bool
    # In-tree hosts get it too. They do not survive QP errors, or losing their adapter.
    for_all: bool


FAULTS: list[Fault] = []


def fault(weight: float, removes: bool = False,
          for_all: bool = False) -> Callable[[Action], Action]:
    def register(action: Action) -> Action:
        FAULTS.append(Fault(action, weight, removes, for_all))
        return action
    return register


def _switch(host: Host, switch: str, value: object) -> str:
    host.adapter.fault(switch, value)
    return f"{switch}={value}"


def _times(random: Random) -> object:
    return random.choice((1, 1, 2, 5, "all"))


def _lose_or_delay(host: Host, random: Random, message: str) -> str:
    if random.randrange(3):
        return _switch(host, f"drop_{message}", _times(random))
    return _switch(host, f"delay_{message}", random.choice((20, 300, 1200)))


def _renew_connections(bed: Testbed, host: Host, random: Random) -> str:
    """Give a fault in the handshake something to act on."""
    if random.randrange(2):
        return transport(bed, host, random)
    return _switch(random.choice(bed.hosts), "qp_error", "connected")


@fault(10)
def cm_message(bed: Testbed, host: Host, random: Random) -> str:
    done = _lose_or_delay(host, random, f"cm_{random.choice(CM_MESSAGES)}")
    return f"{done} {_renew_connections(bed, host, random)}"


@fault(3)
def rejection(bed: Testbed, host: Host, random: Random) -> str:
    reason = _switch(host, "reject_reason", random.choice((1, 3, 8, 9, 10, 28)))
    done = _switch(host, "reject_req", _times(random))
    return f"{reason} {done} {_renew_connections(bed, host, random)}"


@fault(5, for_all=True)
def sa_message(bed: Testbed, host: Host, random: Random) -> str:
    done = _lose_or_delay(host, random, random.choice(("sa_request", "sa_answer")))
    return f"{done} {_switch(host, 'event', 'client_reregister')}"


def _let_mlx5_finish(host: Host) -> None:
    with suppress(TimeoutError):
        wait_for(host.adapter.firmware_is_idle, timeout=3)


@fault(12)
def data_loss(bed: Testbed, host: Host, random: Random) -> str:
    switches = [f"{kind}_{name}" for kind in ("drop", "send_error") for name in TRANSPORTS]
    switch = random.choice([*switches, "drop_ack", "rnr"])
    done = _switch(host, switch, _times(random))
    if switch == "send_error_ud" and host.adapter.is_connectx:
        # On 6.12 an administrator who closes mlx5's rings during a repair deadlocks any driver.
        host.run("sleep 0.2")
        _switch(host, switch, 0)
        _let_mlx5_finish(host)
    return done


@fault(5, for_all=True)
def silence(bed: Testbed, host: Host, random: Random) -> str:
    switch = random.choice(("no_ack", "dead", "stall", "rnr_ms"))
    return _switch(host, switch, random.randrange(50, 2000) if switch == "rnr_ms" else 1)


@fault(4, for_all=True)
def lossy_link(bed: Testbed, host: Host, random: Random) -> str:
    switch = random.choice(("drop_ud", "drop_rc", "drop_ack", "rnr", "rate"))
    value = random.choice((1, 10, 100)) if switch == "rate" else _times(random)
    return _switch(host, switch, value)


@fault(5, for_all=True)
def standstill(bed: Testbed, host: Host, random: Random) -> str:
    """The host takes no interrupt for a while, or the fabric holds its packets."""
    switch = random.choice(host.adapter.offers("pause_ms", "hold_ms"))
    return _switch(host, switch, random.choice((5, 40, 150, 300, 1000)))


@fault(5, for_all=True)
def route(bed: Testbed, host: Host, random: Random) -> str:
    """The way to one of the host's LIDs is slow, or cut for every sender or for one."""
    offset = random.randrange(bed.subnet.layout.lids_per_port)
    sender = random.choice([other for other in bed.hosts if other is not host])
    what = random.choice(("cut", "cut", f"cut {sender.adapter.number}", 1, 10))
    bed.repairs.append((host, "route", "ok"))
    return _switch(host, "route", f"{offset} {what}")


@fault(8)
def queue_error(bed: Testbed, host: Host, random: Random) -> str:
    done = [_switch(host, switch, random.choice((0, 0, 0, 1)))
            for switch in host.adapter.offers("drop_last_wqe")]
    errors = [(switch, "1") for switch in host.adapter.offers("srq_error")]
    errors += [("qp_error", name) for name in ("connected", *TRANSPORTS)]
    return " ".join([*done, _switch(host, *random.choice(errors))])


@fault(3)
def ud_cq_error(bed: Testbed, host: Host, random: Random) -> str:
    if not host.adapter.offers("cq_error"):
        return queue_error(bed, host, random)
    bed.readdressed = True
    return _switch(host, "cq_error", "ud")


def _make_it_allocate(bed: Testbed, host: Host, random: Random) -> str:
    causes = link, rings, child, queue_error, ud_cq_error, transport
    return random.choice(causes)(bed, host, random)


@fault(8)
def failing_verb(bed: Testbed, host: Host, random: Random) -> str:
    bed.starved = True
    switches = host.adapter.offers(*(f"fail_{verb}" for verb in VERBS))
    done = _switch(host, random.choice(switches), _times(random))
    return f"{done} {_make_it_allocate(bed, host, random)}"


@fault(5)
def failing_allocation(bed: Testbed, host: Host, random: Random) -> str:
    """Where the guest cannot do that, an adapter's resources run out."""
    if not bed.can_fail_allocations:
        return failing_verb(bed, host, random)
    allocator, percent = random.choice(ALLOCATORS), random.choice((5, 20, 60))
    bed.fail_allocations(allocator, percent)
    return f"{allocator.split('/')[-1]}={percent}% {_make_it_allocate(bed, host, random)}"


@fault(3)
def port_event(bed: Testbed, host: Host, random: Random) -> str:
    return _switch(host, "event", random.choice(EVENTS))


@fault(2, for_all=True)
def cable(bed: Testbed, host: Host, random: Random) -> str:
    bed.subnet.disturbed = True
    bed.repairs.append((host, "link", "up"))
    return _switch(host, "link", "down")


@fault(1.5)
def lid(bed: Testbed, host: Host, random: Random) -> str:
    bed.subnet.disturbed = bed.moved = True
    lasting = not random.randrange(3)
    if lasting:
        bed.subnet.forget_lids()
    # A port's first LID is a multiple of the number that it has.
    own_range = 512 + 128 * bed.hosts.index(host)
    first = own_range + random.randrange(0, 128, bed.subnet.layout.lids_per_port)
    return _switch(host, "lid", first) + " for good" * lasting


@fault(1)
def guid(bed: Testbed, host: Host, random: Random) -> str:
    bed.subnet.disturbed = bed.moved = True
    return _switch(host, "guid", f"{0x0200520000000000 + random.getrandbits(32):x}")


@fault(2)
def pkey(bed: Testbed, host: Host, random: Random) -> str:
    bed.repairs.append((host, "pkey", "0 0xffff"))
    done = _switch(host, "pkey", f"0 {random.choice((0, 0x7fff, CHILD_PKEY, 0x8002)):#x}")
    # If two readings of the table overlap, the RDMA core can be left with the older one.
    if host.adapter.is_connectx:
        _let_mlx5_finish(host)
    return done


@fault(1)
def sm_crash(bed: Testbed, host: Host, random: Random) -> str:
    bed.subnet.crash()
    return ""


@fault(1)
def sm_handover(bed: Testbed, host: Host, random: Random) -> str:
    bed.subnet.hand_over()
    return ""


def _set(bed: Testbed, host: Host, attribute: str, value: object) -> str:
    with bed.administering():
        host.set(attribute, value)
    return f"{attribute}={value}"


@fault(4)
def mode(bed: Testbed, host: Host, random: Random) -> str:
    wanted = random.choice(("datagram", "connected", "connected", "connected"))
    # The driver refuses connected mode while it cannot accept connections.
    if wanted == "connected" and host.get("address").startswith("00"):
        return "unavailable"
    return _set(bed, host, "mode", wanted)


@fault(4)
def mtu(bed: Testbed, host: Host, random: Random) -> str:
    size = random.choice((1280, 1500, 2044, 4092, 9000, 65520))
    return _set(bed, host, "mtu", size if host.get("mode") == "connected" else min(size, 2044))


@fault(3)
def transport(bed: Testbed, host: Host, random: Random) -> str:
    """UC needs both ends, so a second host follows."""
    name = random.choice(("rc", "uc"))
    _set(bed, random.choice(bed.hosts), "cm_transport", name)
    return _set(bed, host, "cm_transport", name)


def _mqprio_options(host: Host, random: Random) -> str:
    count = random.choice((1, 2, 3, 3, 4, 8, 16))
    words = [f"num_tc {count} map", *(str(random.randrange(count)) for _ in range(16))]
    if not random.randrange(3):
        queues = len(host.glob("/sys/class/net/ib0/queues/tx-*"))
        offsets = [random.randrange(queues) for _ in range(count)]
        words += ["queues", *(f"{random.randint(1, queues - at)}@{at}" for at in offsets)]
    return " ".join(words)


@fault(4)
def mqprio(bed: Testbed, host: Host, random: Random) -> str:
    if not random.randrange(3) and classes.remove_mqprio(host):
        return "removed"
    options = random.choice((classes.USUAL_MQPRIO, _mqprio_options(host, random)))
    with bed.administering():
        classes.set_mqprio(host, options)
    return options


@fault(3)
def qos_classes(bed: Testbed, host: Host, random: Random) -> str:
    """OpenSM's policy knows only 1 and 2. Traffic classes may share a QoS class."""
    drawn = random.choices((0, 1, 1, 2, 2, 3, 4095), k=random.choice((1, 3, 3, 16)))
    return _set(bed, host, "qos_classes", " ".join(map(str, drawn)))


def _ethtool(bed: Testbed, host: Host, option: str, settings: str) -> str:
    # The driver keeps its number of queues while mqprio has shared them out.
    had_classes = option == "-L" and classes.remove_mqprio(host)
    with bed.administering():
        host.run(f"ethtool {option} ib0 {settings}")
        if had_classes:
            classes.set_mqprio(host)
    return f"{option} {settings}" + " between two mqprios" * had_classes


@fault(2)
def rings(bed: Testbed, host: Host, random: Random) -> str:
    return _ethtool(bed, host, "-G",
                    f"rx {random.choice((8, 16, 33, 64))} tx {random.choice((2, 7, 64, 256))}")


@fault(3)
def offloads(bed: Testbed, host: Host, random: Random) -> str:
    feature = random.choice(("rx", "tx", "sg", "tso", "gro"))
    setting = f"{feature} {random.choice(('on', 'on', 'off'))}"
    # The kernel refuses TSO while an earlier fault has left either of these off.
    changes = [("-K", "tx on sg on " * (setting == "tso on") + setting),
               ("-L", f"combined {random.randint(1, 4)}"),
               ("-C", f"rx-usecs {random.randrange(200)} rx-frames {random.randrange(32)}")]
    moderates = host.adapter.options.get("moderation") or host.adapter.is_connectx
    if host.adapter.is_connectx:
        # mlx5 has a channel for each CPU, and keeps their number while there are children.
        channels = ("-L", f"combined {random.randint(1, bed.guest.config.cpus)}")
        changes[1] = channels if len(host.interfaces()) == 1 else changes[0]
    return _ethtool(bed, host, *random.choice(changes if moderates else changes[:-1]))


@fault(3, for_all=True)
def link(bed: Testbed, host: Host, random: Random) -> str:
    host.down()
    if random.randrange(2):
        return "down"
    with bed.administering():
        host.up()
    return "down, up"


@fault(1)
def child(bed: Testbed, host: Host, random: Random) -> str:
    name = f"ib0.{CHILD_PKEY:x}"
    if host.exists(f"/sys/class/net/{name}"):
        return _set(bed, host, "delete_child", CHILD_PKEY)
    # A parent that has been given this P_Key leaves no room for the child.
    if int(host.get("pkey"), 16) == CHILD_PKEY or any(s == "pkey" for _, s, _ in bed.repairs):
        return "no child"
    with bed.administering():
        host.set("create_child", CHILD_PKEY)
        host.up(name)
    return f"create_child={CHILD_PKEY}"


def _mutated(random: Random, data: bytes) -> bytes:
    """Spares the IP addresses, so that no answer is meant for another network."""
    for _ in range(random.randrange(3)):
        data = wire.patch(data, random.randrange(16), random.randbytes(1))
    return data


def _malformed_frames(host: Host, random: Random) -> list[bytes]:
    packets = wire.Packets(peer.IPV4, host.ipv4)
    known = [*wire.bad_metadata(packets).values(), *sum(wire.bad_frames(packets).values(), [])]
    return [_mutated(random, frame) for frame in random.sample(known, 8)]


def _at_any_lid(bed: Testbed, host: Host, random: Random) -> peer.Target:
    target = peer.Target.of(host)
    return replace(target, lid=target.lid + random.randrange(bed.subnet.layout.lids_per_port))


def _of_any_class(offer: wire.Offer, random: Random) -> wire.Offer:
    return replace(offer, qos=random.choice((0, 1, 2, random.getrandbits(32))))


@fault(4)
def bad_datagrams(bed: Testbed, host: Host, random: Random) -> str:
    target = _at_any_lid(bed, host, random)
    for frame in _malformed_frames(host, random):
        bed.peer.send_datagram(target, frame[:UD_MTU])
    return ""


@fault(4)
def bad_requests(bed: Testbed, host: Host, random: Random) -> str:
    for _ in range(3):
        target = _at_any_lid(bed, host, random)
        offer = random.choice((bed.peer.plain_offer(), bed.peer.extended_offer()))
        offer = replace(offer, queue=random.randrange(256), flags=random.getrandbits(8))
        bed.peer.request(target, _mutated(random, bytes(_of_any_class(offer, random))),
                         service=random.choice((wire.SERVICE_LINUX, wire.SERVICE_RFC)),
                         pkey=random.choice((0xffff, 0xffff, CHILD_PKEY)),
                         qp_type=random.choice((peer.RC, peer.UC)),
                         withhold_rtu=bool(random.randrange(2)))
    return ""


@fault(4)
def bad_connection(bed: Testbed, host: Host, random: Random) -> str:
    frames = _malformed_frames(host, random)
    connection = bed.peer.request(_at_any_lid(bed, host, random),
                                  _of_any_class(bed.peer.extended_offer(), random),
                                  withhold_rtu=bool(random.randrange(2)))
    # The round's other faults may keep the connection from opening, or break it.
    with suppress(OSError):
        bed.peer.wait("rep", "rej", on=connection, timeout=0.5)
        for frame in frames:
            bed.peer.send(connection, frame)
    return ""


def _restart_firmware(bed: Testbed, host: Host, random: Random) -> str:
    """Other faults would keep mlx5 from coming back. It survives only one crash a minute."""
    host.adapter.fault("clear_faults")
    bed.subnet.disturbed = bed.moved = True
    if random.randrange(2):
        host.adapter.reload()
        return "reload"
    host.adapter.crash()
    host.adapter.unplug()
    return "crash"


@fault(1.5, removes=True)
def unplug(bed: Testbed, host: Host, random: Random) -> str:
    if not host.adapter.plugged:
        return "again"
    if host.adapter.is_connectx and random.randrange(2):
        return _restart_firmware(bed, host, random)
    done = cable(bed, host, random) if random.randrange(2) else ""
    # mlx5 would wait a minute for each command to firmware that it does not know to be dead.
    if not random.randrange(3) and not host.adapter.is_connectx:
        done += " " + _switch(host, "fatal", 1)
    bed.subnet.disturbed = bed.moved = True
    host.adapter.unplug()
    return done


@fault(0.7, removes=True)
def unload(bed: Testbed, host: Host, random: Random) -> str:
    if not bed.guest.loaded(bed.fabric.module):
        return "again"
    bed.guest.rmmod(bed.fabric.module)
    return ""
