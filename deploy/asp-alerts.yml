# SPDX-License-Identifier: MIT
#
# Example alerts on the metrics of asp-export. The thresholds are starting points.
groups:
  - name: asp-latency
    rules:
      - alert: AspSlowRunQueue
        # The second term leaves out cgroups that hardly run.
        expr: |
          histogram_quantile(0.99, rate(asp_runqlat_latency_seconds_bucket[5m])) > 0.02
          and rate(asp_runqlat_latency_seconds_sum[5m]) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Threads of {{ $labels.cgroup }} wait long for a CPU
          next: asp-runqlat --blame --by cgroup 10 1

      - alert: AspSlowDisk
        expr: |
          histogram_quantile(0.99, rate(asp_biolat_latency_seconds_bucket{op=~"read|write"}[5m])) > 0.1
          and rate(asp_biolat_latency_seconds_count[5m]) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The slowest {{ $labels.op }}s of {{ $labels.disk }} take over 100 ms
          next: asp-biolat --by pid --queued 10 1

      - alert: AspDiskErrors
        expr: increase(asp_biolat_disks_errors_total{op=~"read|write|flush"}[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.disk }} fails {{ $labels.op }} requests"
          next: asp-biolat --slower 0

      - alert: AspListenerDrops
        expr: rate(asp_accept_listeners_drops_total[5m]) > 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Port {{ $labels.port }} drops connections
          next: asp-accept 10 1

      - alert: AspUnixListenerFull
        expr: asp_accept_unix_listeners_peak_depth > asp_accept_unix_listeners_backlog
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The accept queue of {{ $labels.path }} is full
          next: asp-accept 10 1

      - alert: AspRetransmits
        expr: rate(asp_tcpretrans_flows_segments_total[5m]) > 50
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Sockets of {{ $labels.cgroup }} retransmit over 50 segments a second
          next: asp-tcpretrans --by peer --duration 10

  - name: asp-health
    rules:
      - alert: AspExportStale
        expr: time() - asp_export_last_write_timestamp_seconds > 120
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: asp-export was killed, is stuck, or cannot write its file

      - alert: AspExportGone
        expr: |
          last_over_time(asp_export_start_time_seconds[1h])
          unless asp_export_start_time_seconds
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: asp-export has stopped within the last hour

      - alert: AspCollectorDown
        expr: asp_export_collector_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: asp-export runs without {{ $labels.collector }}; its log says why

      - alert: AspLosingEvents
        expr: rate(asp_lost_events_total[5m]) > 10
        for: 15m
        labels: {severity: info}
        annotations:
          summary: asp-export loses events ({{ $labels.cause }}), so its counts are low

      - alert: AspLabelsOverflow
        expr: rate(asp_overflow_rows_total[10m]) > 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.collector }} has no room for more labels; raise --max-series"

      - alert: AspExportCostly
        expr: rate(asp_export_cpu_seconds_total[10m]) > 0.05
        for: 30m
        labels: {severity: info}
        annotations:
          summary: asp-export takes over 5% of a CPU
