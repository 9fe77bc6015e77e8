# SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note
---
name: ipoib
protocol: genetlink-legacy
version: 1
uapi-header: common/uapi.h
c-family-name: ipoib-genl-name
c-version-name: ipoib-genl-version
max-by-define: true

doc: |
  The interfaces, peers and multicast groups of the IP-over-InfiniBand driver,
  in the caller's network namespace. A dump is no snapshot, but has each object
  at most once. An attribute whose value is not known is left out.
  ipoibctl(8) lists the words that the strings can hold.

definitions:
  -
    name: cap
    type: flags
    doc: What a connection may do beyond RFC 4755.
    entries: [two-way, csum, gso, multiqueue, bundle, tunnel]

attribute-sets:
  -
    name: ipoib
    name-prefix: ipoib-a-
    enum-name: ipoib-genl-attribute
    attributes:
      - {name: pad, type: pad}
      - {name: ifindex, type: u32}
      - {name: ifname, type: string}
      -
        name: address
        type: binary
        display-hint: hex
        checks: {exact-len: 20}
        doc: |
          The link address of the interface, peer or group: a byte of flags,
          the QP number and the GID. A request's flags are ignored.
      - {name: lid, type: u32, doc: "Of the interface, peer or group; where a connection leads."}
      - {name: state, type: string, doc: "Of the interface, peer, connection or group."}
      - {name: transport, type: string, doc: "ud, rc or uc; of an interface, rc, uc or none."}
      - {name: mtu, type: u32}
      - {name: last-error, type: string}
      - {name: device, type: string, doc: The adapter.}
      - {name: port, type: u32}
      - {name: pkey, type: u32}
      - {name: mode, type: string, doc: datagram or connected.}
      - {name: ud-mtu, type: u32, doc: The largest packet that fits one datagram.}
      - {name: max-mtu, type: u32, doc: The largest MTU that can be set in this mode.}
      - {name: carrier, type: u32, doc: 0 or 1.}
      - {name: reason, type: string, doc: The interface's state as a sentence.}
      - {name: queues, type: u32}
      - {name: peers, type: u32}
      - {name: connections, type: u32}
      - {name: groups, type: u32}
      - {name: caps, type: u32, enum: cap}
      - {name: tx-packets, type: u64}
      - {name: tx-bytes, type: u64}
      - {name: rx-packets, type: u64, doc: Only what came on connections.}
      - {name: rx-bytes, type: u64, doc: Only what came on connections.}
      - {name: idle-ms, type: u32, doc: The time since the last use.}
      - {name: held, type: u32, doc: "Packets that wait for a path, a join or a connection."}
      - {name: connection, type: nest, nested-attributes: connection, multi-attr: true}
      - {name: queue, type: u32, doc: "The queue of a ring, or that a connection was opened for."}
      - {name: role, type: string, doc: "active or passive; for a group, full or send-only."}
      - {name: qpn, type: u32, doc: A connection's QP on this host.}
      - {name: ud-path, type: string, doc: accelerated or verbs.}
      - {name: ud-path-reason, type: string, doc: Why it is verbs.}
      - {name: driver-version, type: string}
      - {name: sl, type: u32, doc: The service level of a peer's main path or of a connection.}
      - {name: rate-mbps, type: u32, doc: The path's nominal rate.}
      - {name: path-mtu, type: u32, doc: "The path's InfiniBand MTU, in bytes."}
      - {name: error-age-ms, type: u64, doc: The time since a peer's last error.}
      - {name: old-state, type: string, doc: The state before an event.}
      - {name: membership, type: string, doc: "Of the port in the partition: full or limited."}
      - {name: ring-size, type: u32, doc: As set by ethtool -G rx.}
      -
        name: ring
        type: nest
        nested-attributes: ring
        multi-attr: true
        doc: A queue's receive ring. The one without a queue is the UD QP's.
      - {name: buffers, type: u32, doc: Those that a ring has now.}
      - {name: buffers-used, type: u32, doc: "The most at one time, in the last second or two."}
      - {name: ran-empty, type: u64, doc: How often a ring has had no buffer left.}
      - {name: waited-ms, type: u64, doc: The time in which packets waited for a peer.}
      - {name: waiting, type: u32, doc: "Packets that wait in the driver, held ones included."}
      - {name: in-flight, type: u32, doc: Messages that the adapter has yet to complete.}
      - {name: round-trip-us, type: u32, doc: Of an RC send that had no other to wait for.}
      - {name: tx-dropped, type: u64}
      - {name: rx-dropped, type: u64, doc: Only what came on connections.}
      - {name: silent-ms, type: u32, doc: The time since a peer was last heard from.}
      - {name: qos-class, type: u32, doc: That a connection was opened for; 0 for none.}
  -
    name: ring
    subset-of: ipoib
    attributes:
      - name: pad
      - name: queue
      - name: buffers
      - name: buffers-used
      - name: ran-empty
  -
    name: connection
    subset-of: ipoib
    attributes:
      - name: pad
      - name: state
      - name: transport
      - name: mtu
      - name: caps
      - name: tx-packets
      - name: tx-bytes
      - name: rx-packets
      - name: rx-bytes
      - name: idle-ms
      - name: queue
      - name: role
      - name: qpn
      - name: lid
      - name: sl
      - name: qos-class

operations:
  name-prefix: ipoib-cmd-
  enum-name: ipoib-genl-command
  list:
    -
      name: get-status
      doc: |
        Dump the interfaces. Each dump takes an ifindex to pick one, and fails
        with ENODEV if that is not the driver's.
      attribute-set: ipoib
      dump:
        request: &one-interface
          attributes: [ifindex]
        reply:
          attributes: [ifindex, ifname, address, lid, state, transport, mtu, last-error, device,
                       port, pkey, mode, ud-mtu, max-mtu, carrier, reason, queues, peers,
                       connections, groups, ud-path, ud-path-reason, driver-version, membership,
                       ring-size, ring]
    -
      name: get-peers
      doc: Dump the peers, each with its connections. An address picks one peer.
      attribute-set: ipoib
      dump:
        request:
          attributes: [ifindex, address]
        reply:
          attributes: [ifindex, ifname, address, lid, state, transport, mtu, last-error, caps,
                       tx-packets, tx-bytes, rx-packets, rx-bytes, idle-ms, held, connection,
                       sl, rate-mbps, path-mtu, error-age-ms, waited-ms, waiting, in-flight,
                       round-trip-us, tx-dropped, rx-dropped, silent-ms]
    -
      name: get-groups
      doc: Dump the multicast groups.
      attribute-set: ipoib
      dump:
        request: *one-interface
        reply:
          attributes: [ifindex, ifname, address, lid, state, last-error, tx-packets, tx-bytes,
                       idle-ms, held, role]
    -
      name: reset-peer
      doc: |
        Forget a peer and its path, and begin to close its connections. Fails
        with EINVAL unless both attributes are given, with ENODEV if the
        interface is not the driver's, and with ENOENT if it has no such peer.
      attribute-set: ipoib
      flags: [uns-admin-perm]
      do:
        request:
          attributes: [ifindex, address]
    -
      name: carrier-ntf
      doc: An interface's state has changed.
      attribute-set: ipoib
      mcgrp: monitor
      event:
        attributes: [ifindex, ifname, carrier, old-state, state, reason]
    -
      name: connection-ntf
      doc: A connection has taken a step. The address is its peer's.
      attribute-set: ipoib
      mcgrp: monitor
      event:
        attributes: [ifindex, ifname, address, old-state, state, transport, role, queue, qpn,
                     lid, sl, qos-class]
    -
      name: peer-error-ntf
      doc: A peer's connection or path query has failed.
      attribute-set: ipoib
      mcgrp: monitor
      event:
        attributes: [ifindex, ifname, address, last-error]

mcast-groups:
  list:
    -
      name: monitor
      c-define-name: ipoib-genl-monitor
