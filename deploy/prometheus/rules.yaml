# Scrape every process of a stream under one job, of any name. Scrape and evaluate at least every 15 s.
# The labels job, namespace and kubernetes_namespace identify a stream in aggregations.
groups:
  - name: runout
    rules:
      # A target is runout's if it has exported runout's metrics, or if its job or pod label says so.
      # The ALERTS term keeps the alert firing beyond the 1d range, until the target recovers or is removed.
      - alert: RunoutDown
        expr: >-
          up == 0 and ignoring (alertname, alertstate, severity) (
            last_over_time(runout_start_timestamp_seconds[1d])
            or up{job=~"runout.*"}
            or up{app_kubernetes_io_name="runout"}
            or ALERTS{alertname="RunoutDown"}
          )
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: The runout process at {{ $labels.instance }} is down, so its stream monitors no asset.

      # Service discovery drops deleted pods, which leaves no up series. Resolves 1d after the last scrape.
      - alert: RunoutMissing
        expr: >-
          group by (job, namespace, kubernetes_namespace) (last_over_time(runout_start_timestamp_seconds[1d]))
          unless on (job, namespace, kubernetes_namespace)
          (runout_start_timestamp_seconds or ALERTS{alertname="RunoutDown"})
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No process of this runout stream is a scrape target any longer.

      # Includes restarts by supervise.sh. A process that always exits before it is scraped fires RunoutDown.
      - alert: RunoutRestartLoop
        expr: changes(runout_start_timestamp_seconds[30m]) >= 3
        labels: { severity: critical }
        annotations:
          summary: The runout process at {{ $labels.instance }} restarted at least {{ $value }} times in 30 minutes.

      # Process 0 commits every 30 s, also when idle. The 3m range spans the failed scrapes of a restart.
      - alert: RunoutNotCheckpointing
        expr: >-
          time() - max by (job, namespace, kubernetes_namespace)
          (max_over_time(runout_last_checkpoint_timestamp_seconds[3m])) > 120
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: runout has stopped committing its output.

      # The process exits after 60 s of failed requests, so this rule has no "for" duration.
      # Here and in the next two rules, the second term covers increments before the first scrape.
      - alert: RunoutStoreErrors
        expr: >-
          increase(runout_store_errors_total[5m]) > 0
          or (runout_store_errors_total > 0 and time() - runout_start_timestamp_seconds < 300)
        labels: { severity: warning }
        annotations:
          summary: Requests to the output store failed in the last 5 minutes. Check its capacity and network.

      - alert: RunoutLostMessages
        expr: >-
          increase(runout_lost_messages_total[1h]) > 0
          or (runout_lost_messages_total > 0 and time() - runout_start_timestamp_seconds < 3600)
        labels: { severity: critical }
        annotations:
          summary: Kafka's retention removed messages before runout read them.

      - alert: RunoutAssetQuarantined
        expr: >-
          increase(runout_quarantined_assets_total[1h]) > 0
          or (runout_quarantined_assets_total > 0 and time() - runout_start_timestamp_seconds < 3600)
        labels: { severity: critical }
        annotations:
          summary: An asset was quarantined because its processing panicked. See the log.

      - alert: RunoutSourceDown
        expr: runout_source_up == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: The Kafka brokers do not answer the watermark requests of {{ $labels.instance }}.

      # Rules that require runout_source_up == 1 leave a broker outage to RunoutSourceDown.
      - alert: RunoutPartitionsUnavailable
        expr: runout_unavailable_partitions > 0 and runout_source_up == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "Partitions of {{ $labels.instance }} without a leader or watermarks: {{ $value }}."

      - alert: RunoutKafkaErrors
        expr: increase(runout_kafka_errors_total[5m]) > 0 and runout_source_up == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The Kafka client of {{ $labels.instance }} has reported errors for 15 minutes. See the log.

      - alert: RunoutSlowCheckpoints
        expr: max by (job, namespace, kubernetes_namespace) (runout_checkpoint_stall_seconds) > 10
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Each checkpoint stalls processing for {{ $value | humanizeDuration }}.

      - alert: RunoutFallingBehind
        expr: >-
          sum by (job, namespace, kubernetes_namespace) (runout_lag_messages) > 1000
          and sum by (job, namespace, kubernetes_namespace) (deriv(runout_lag_messages[15m])) > 0
          and min by (job, namespace, kubernetes_namespace) (runout_source_up) == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Consumer lag is {{ $value | humanize }} messages and increasing. Add workers.

      # Increase the range and the offset if every sensor reports less often than hourly.
      - alert: RunoutNoData
        expr: >-
          sum by (job, namespace, kubernetes_namespace) (increase(runout_records_total[1h])) == 0
          and group by (job, namespace, kubernetes_namespace) (last_over_time(runout_records_total[1h] offset 1h))
          and min by (job, namespace, kubernetes_namespace) (runout_source_up) == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: No sensor data has arrived for an hour.

      - alert: RunoutRejectingRecords
        expr: >-
          sum by (job, namespace, kubernetes_namespace) (rate(runout_rejects_total[15m]))
          > 0.05 * sum by (job, namespace, kubernetes_namespace) (rate(runout_records_total[15m]))
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Over 5% of records are rejected. The rejects table gives the reasons.

      - alert: RunoutMachineCritical
        expr: sum by (job, namespace, kubernetes_namespace) (runout_open_alerts{severity="critical"}) > 0
        labels: { severity: critical }
        annotations:
          summary: "Critical machine alerts open: {{ $value }}. The dashboard lists them."
