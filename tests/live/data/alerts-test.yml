# SPDX-License-Identifier: MIT
#
# For promtool test rules. Beside each series that alerts is one that must not.
rule_files: [../../../deploy/asp-alerts.yml]
tests:
  - name: long waits matter in a cgroup that runs
    interval: 1m
    input_series:
      - series: 'asp_runqlat_latency_seconds_bucket{cgroup="/starved",le="0.016777216"}'
        values: 0+900x30
      - series: 'asp_runqlat_latency_seconds_bucket{cgroup="/starved",le="0.067108864"}'
        values: 0+1000x30
      - series: 'asp_runqlat_latency_seconds_bucket{cgroup="/starved",le="+Inf"}'
        values: 0+1000x30
      - series: 'asp_runqlat_latency_seconds_sum{cgroup="/starved"}'
        values: 0+6x30
      - series: 'asp_runqlat_latency_seconds_bucket{cgroup="/busy",le="0.016777216"}'
        values: 0+99900x30
      - series: 'asp_runqlat_latency_seconds_bucket{cgroup="/busy",le="0.067108864"}'
        values: 0+100000x30
      - series: 'asp_runqlat_latency_seconds_bucket{cgroup="/busy",le="+Inf"}'
        values: 0+100000x30
      - series: 'asp_runqlat_latency_seconds_sum{cgroup="/busy"}'
        values: 0+6x30
      - series: 'asp_runqlat_latency_seconds_bucket{cgroup="/idle",le="0.016777216"}'
        values: 0+0x30
      - series: 'asp_runqlat_latency_seconds_bucket{cgroup="/idle",le="0.067108864"}'
        values: 0+2x30
      - series: 'asp_runqlat_latency_seconds_bucket{cgroup="/idle",le="+Inf"}'
        values: 0+2x30
      - series: 'asp_runqlat_latency_seconds_sum{cgroup="/idle"}'
        values: 0+0.1x30
    alert_rule_test:
      - eval_time: 5m
        alertname: AspSlowRunQueue
      - eval_time: 20m
        alertname: AspSlowRunQueue
        exp_alerts:
          - exp_labels: {severity: warning, cgroup: /starved}
            exp_annotations:
              summary: Threads of /starved wait long for a CPU
              next: asp-runqlat --blame --by cgroup 10 1

  - name: a slow disk, and a failing one
    interval: 1m
    input_series:
      - series: 'asp_biolat_latency_seconds_bucket{disk="sda",op="read",le="0.067108864"}'
        values: 0+900x30
      - series: 'asp_biolat_latency_seconds_bucket{disk="sda",op="read",le="0.268435456"}'
        values: 0+1000x30
      - series: 'asp_biolat_latency_seconds_bucket{disk="sda",op="read",le="+Inf"}'
        values: 0+1000x30
      - series: 'asp_biolat_latency_seconds_count{disk="sda",op="read"}'
        values: 0+1000x30
      - series: 'asp_biolat_latency_seconds_bucket{disk="sdb",op="read",le="0.067108864"}'
        values: 0+999x30
      - series: 'asp_biolat_latency_seconds_bucket{disk="sdb",op="read",le="0.268435456"}'
        values: 0+1000x30
      - series: 'asp_biolat_latency_seconds_bucket{disk="sdb",op="read",le="+Inf"}'
        values: 0+1000x30
      - series: 'asp_biolat_latency_seconds_count{disk="sdb",op="read"}'
        values: 0+1000x30
      - series: 'asp_biolat_disks_errors_total{disk="sda",op="write"}'
        values: 0x14 1x15
      - series: 'asp_biolat_disks_errors_total{disk="sda",op="other"}'
        values: 0+1x30
    alert_rule_test:
      - eval_time: 20m
        alertname: AspSlowDisk
        exp_alerts:
          - exp_labels: {severity: warning, disk: sda, op: read}
            exp_annotations:
              summary: The slowest reads of sda take over 100 ms
              next: asp-biolat --by pid --queued 10 1
      - eval_time: 10m
        alertname: AspDiskErrors
      - eval_time: 20m
        alertname: AspDiskErrors
        exp_alerts:
          - exp_labels: {severity: critical, disk: sda, op: write}
            exp_annotations:
              summary: sda fails write requests
              next: asp-biolat --slower 0

  - name: drops and retransmits
    interval: 1m
    input_series:
      - series: 'asp_accept_listeners_drops_total{port="80"}'
        values: 0+60x30
      - series: 'asp_accept_listeners_drops_total{port="22"}'
        values: 500x30
      - series: 'asp_accept_unix_listeners_peak_depth{path="/run/full"}'
        values: 21x30
      - series: 'asp_accept_unix_listeners_backlog{path="/run/full"}'
        values: 20x30
      - series: 'asp_accept_unix_listeners_peak_depth{path="/run/busy"}'
        values: 20x30
      - series: 'asp_accept_unix_listeners_backlog{path="/run/busy"}'
        values: 20x30
      - series: 'asp_tcpretrans_flows_segments_total{cgroup="/lossy"}'
        values: 0+6000x30
      - series: 'asp_tcpretrans_flows_segments_total{cgroup="/fine"}'
        values: 0+60x30
    alert_rule_test:
      - eval_time: 20m
        alertname: AspListenerDrops
        exp_alerts:
          - exp_labels: {severity: warning, port: 80}
            exp_annotations:
              summary: Port 80 drops connections
              next: asp-accept 10 1
      - eval_time: 20m
        alertname: AspUnixListenerFull
        exp_alerts:
          - exp_labels: {severity: warning, path: /run/full}
            exp_annotations:
              summary: The accept queue of /run/full is full
              next: asp-accept 10 1
      - eval_time: 20m
        alertname: AspRetransmits
        exp_alerts:
          - exp_labels: {severity: warning, cgroup: /lossy}
            exp_annotations:
              summary: Sockets of /lossy retransmit over 50 segments a second
              next: asp-tcpretrans --by peer --duration 10

  - name: a file that ages, and one that goes
    interval: 1m
    input_series:
      - series: 'asp_export_last_write_timestamp_seconds'
        values: 0+60x10 600x20
      - series: 'asp_export_start_time_seconds'
        values: 1x10 stale
    alert_rule_test:
      - eval_time: 10m
        alertname: AspExportStale
      - eval_time: 10m
        alertname: AspExportGone
      - eval_time: 20m
        alertname: AspExportStale
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: asp-export was killed, is stuck, or cannot write its file
      - eval_time: 20m
        alertname: AspExportGone
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: asp-export has stopped within the last hour

  - name: asp's own health
    interval: 1m
    input_series:
      - series: 'asp_export_collector_up{collector="red"}'
        values: 0x45
      - series: 'asp_export_collector_up{collector="accept"}'
        values: 1x45
      - series: 'asp_lost_events_total{cause="map_full"}'
        values: 0+6000x45
      - series: 'asp_lost_events_total{cause="ring_full"}'
        values: 0+1x45
      - series: 'asp_overflow_rows_total{collector="runqlat"}'
        values: 0+1x45
      - series: 'asp_overflow_rows_total{collector="biolat"}'
        values: 9x45
      - series: 'asp_export_cpu_seconds_total{instance="a"}'
        values: 0+6x45
      - series: 'asp_export_cpu_seconds_total{instance="b"}'
        values: 0+1x45
    alert_rule_test:
      - eval_time: 40m
        alertname: AspCollectorDown
        exp_alerts:
          - exp_labels: {severity: warning, collector: red}
            exp_annotations:
              summary: asp-export runs without red; its log says why
      - eval_time: 40m
        alertname: AspLosingEvents
        exp_alerts:
          - exp_labels: {severity: info, cause: map_full}
            exp_annotations:
              summary: asp-export loses events (map_full), so its counts are low
      - eval_time: 40m
        alertname: AspLabelsOverflow
        exp_alerts:
          - exp_labels: {severity: info, collector: runqlat}
            exp_annotations:
              summary: runqlat has no room for more labels; raise --max-series
      - eval_time: 40m
        alertname: AspExportCostly
        exp_alerts:
          - exp_labels: {severity: info, instance: a}
            exp_annotations:
              summary: asp-export takes over 5% of a CPU
