# SPDX-License-Identifier: GPL-2.0
# Prometheus alert rules for the output of `ipoibctl metrics`.
groups:
  - name: ipoib
    rules:
      - alert: IPoIBHostFailing
        expr: ipoib_findings{severity="failure"} > 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} fails the check {{ $labels.check }}: run 'ipoibctl check' there"

      - alert: IPoIBRingRunsEmpty
        expr: rate(ipoib_ring_empty_total[5m]) > 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} lacks receive buffers on {{ $labels.device }}: raise 'ethtool -G rx'"

      # Sending to a multicast group that nobody has made is common.
      - alert: IPoIBLosingPackets
        expr: rate(ipoib_ethtool_total{counter=~"[rt]x_(drop|error)_.*", counter!="tx_drop_no_group"}[5m]) > 10
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} loses packets on {{ $labels.device }} ({{ $labels.counter }}): run 'ipoibctl top' there"

      # One alert for the cluster, because one slow server shows on all of its clients.
      - alert: IPoIBPeersAreSlow
        expr: count(ipoib_findings{check="slow-peer"} > 0)
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Hosts that wait for slow peers: {{ $value }}. ipoib_peer_wait_ratio names the peers"

      - alert: IPoIBMetricsAreStale
        expr: time() - node_textfile_mtime_seconds{file=~"(.*/)?ipoib.prom"} > 300
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} no longer writes IPoIB metrics: see ipoibctl-metrics.service"
