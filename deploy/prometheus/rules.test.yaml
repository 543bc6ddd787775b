# promtool test rules deploy/prometheus/rules.test.yaml
# Each assertion lists all firing alerts, so it also asserts that no other rule fires.
rule_files: [rules.yaml]
evaluation_interval: 15s

tests:
  - name: a healthy stream with decreasing lag fires nothing
    interval: 1m
    input_series:
      - { series: 'up{job="kubernetes-pods"}', values: 1x120 }
      - { series: 'runout_start_timestamp_seconds{job="kubernetes-pods"}', values: 0x120 }
      - { series: 'runout_source_up{job="kubernetes-pods"}', values: 1x120 }
      - { series: 'runout_unavailable_partitions{job="kubernetes-pods"}', values: 0x120 }
      - { series: 'runout_kafka_errors_total{job="kubernetes-pods"}', values: 0x80 3x40 }
      - { series: 'runout_quarantined_assets_total{job="kubernetes-pods"}', values: 0x120 }
      - { series: 'runout_last_checkpoint_timestamp_seconds{job="kubernetes-pods"}', values: 0+60x120 }
      - { series: 'runout_last_checkpoint_timestamp_seconds{job="kubernetes-pods",instance="1"}', values: 0x120 }
      - { series: 'runout_lost_messages_total{job="kubernetes-pods"}', values: 0x120 }
      - { series: 'runout_store_errors_total{job="kubernetes-pods"}', values: 0x120 }
      - { series: 'runout_checkpoint_stall_seconds{job="kubernetes-pods"}', values: 0.2x120 }
      - { series: 'runout_lag_messages{job="kubernetes-pods"}', values: 90000-500x120 }
      - { series: 'runout_records_total{job="kubernetes-pods"}', values: 0+1000x120 }
      - { series: 'runout_rejects_total{job="kubernetes-pods"}', values: 0+10x120 }
      - { series: 'runout_open_alerts{job="kubernetes-pods",severity="warning"}', values: 2x120 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 84m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 100m
        exp_samples: []

  - name: a failing target of another application fires nothing
    interval: 1m
    input_series:
      - { series: 'up{job="kubernetes-pods",instance="a:8080",pod="other"}', values: _x5 0x60 }
      - { series: 'up{job="kubernetes-pods",instance="a:8080",pod="runout-0"}', values: 1x4 stale }
      - { series: 'runout_start_timestamp_seconds{job="kubernetes-pods",instance="a:8080",pod="runout-0"}', values: 0x4 stale }
      - { series: 'up{job="kubernetes-pods",instance="b:8080",pod="runout-0"}', values: _x5 1x60 }
      - { series: 'runout_start_timestamp_seconds{job="kubernetes-pods",instance="b:8080",pod="runout-0"}', values: _x5 300x60 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples: []

  - name: a Prometheus without runout targets fires nothing
    interval: 1m
    input_series:
      - { series: 'up{job="kubernetes-pods"}', values: 1x30 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples: []

  - name: a failed target is down until it recovers, also after a day
    interval: 5m
    input_series:
      - { series: 'up{job="plant"}', values: 1x2 0x320 1x5 }
      - { series: 'runout_start_timestamp_seconds{job="plant"}', values: 0x2 stale _x320 96900x5 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 19m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 21m
        exp_samples:
          - { labels: '{alertname="RunoutDown"}', value: 1 }
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 26h
        exp_samples:
          - { labels: '{alertname="RunoutDown"}', value: 1 }
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 27h5m
        exp_samples: []

  - name: a target that never started is identified by its job or pod label
    interval: 1m
    input_series:
      - { series: 'up{job="runout"}', values: 0x10 }
      - { series: 'up{job="kubernetes-pods",app_kubernetes_io_name="runout"}', values: 0x10 }
    promql_expr_test:
      - expr: count by (alertname, job) (ALERTS{alertstate="firing"})
        eval_time: 4m
        exp_samples: []
      - expr: count by (alertname, job) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples:
          - { labels: '{alertname="RunoutDown",job="runout"}', value: 1 }
          - { labels: '{alertname="RunoutDown",job="kubernetes-pods"}', value: 1 }

  - name: a removed stream is missing for one day
    interval: 5m
    input_series:
      - { series: 'up{job="kubernetes-pods"}', values: 1x2 stale }
      - { series: 'runout_start_timestamp_seconds{job="kubernetes-pods"}', values: 0x2 stale }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 19m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 21m
        exp_samples:
          - { labels: '{alertname="RunoutMissing"}', value: 1 }
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 23h
        exp_samples:
          - { labels: '{alertname="RunoutMissing"}', value: 1 }
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 25h
        exp_samples: []

  - name: two restarts fire nothing
    interval: 1m
    input_series:
      - { series: 'runout_start_timestamp_seconds{job="kubernetes-pods"}', values: 0x9 600x4 900x30 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples: []

  - name: a restart loop fires despite failed scrapes and then resolves
    interval: 1m
    input_series:
      - { series: 'up{job="kubernetes-pods"}', values: 1 1 0 1 1 0 1 1 0 1 1 0 1x60 }
      - { series: 'runout_start_timestamp_seconds{job="kubernetes-pods"}', values: 0 0 stale 180 180 stale 360 360 stale 540 540 stale 720x60 }
      - { series: 'runout_last_checkpoint_timestamp_seconds{job="kubernetes-pods"}', values: 0 0 stale 0 0 stale 0 0 stale 0 0 stale 720+60x60 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 8m
        exp_samples:
          - { labels: '{alertname="RunoutNotCheckpointing"}', value: 1 }
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - { labels: '{alertname="RunoutRestartLoop"}', value: 1 }
          - { labels: '{alertname="RunoutNotCheckpointing"}', value: 1 }
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - { labels: '{alertname="RunoutRestartLoop"}', value: 1 }
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 45m
        exp_samples: []

  - name: store errors fire before the exit at 60 s and then resolve
    interval: 15s
    input_series:
      - { series: 'runout_start_timestamp_seconds{job="kubernetes-pods"}', values: 0x44 stale 690x60 }
      - { series: 'runout_store_errors_total{job="kubernetes-pods"}', values: 0x40 1 3 4 5 stale 0x60 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 10m15s
        exp_samples:
          - { labels: '{alertname="RunoutStoreErrors"}', value: 1 }
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 11m15s
        exp_samples:
          - { labels: '{alertname="RunoutStoreErrors"}', value: 1 }
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 17m
        exp_samples: []

  - name: increments before the first scrape fire and then resolve
    interval: 1m
    input_series:
      - { series: 'runout_start_timestamp_seconds{job="kubernetes-pods"}', values: 0x120 }
      - { series: 'runout_store_errors_total{job="kubernetes-pods"}', values: 2x120 }
      - { series: 'runout_lost_messages_total{job="kubernetes-pods"}', values: 7x120 }
      - { series: 'runout_quarantined_assets_total{job="kubernetes-pods"}', values: 1x120 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 0m
        exp_samples:
          - { labels: '{alertname="RunoutStoreErrors"}', value: 1 }
          - { labels: '{alertname="RunoutLostMessages"}', value: 1 }
          - { labels: '{alertname="RunoutAssetQuarantined"}', value: 1 }
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples:
          - { labels: '{alertname="RunoutLostMessages"}', value: 1 }
          - { labels: '{alertname="RunoutAssetQuarantined"}', value: 1 }
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 61m
        exp_samples: []

  - name: later increments fire for an hour
    interval: 1m
    input_series:
      - { series: 'runout_start_timestamp_seconds{job="kubernetes-pods"}', values: 0x180 }
      - { series: 'runout_lost_messages_total{job="kubernetes-pods"}', values: 0x89 7x90 }
      - { series: 'runout_quarantined_assets_total{job="kubernetes-pods"}', values: 0x89 1x90 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 89m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 90m
        exp_samples:
          - { labels: '{alertname="RunoutLostMessages"}', value: 1 }
          - { labels: '{alertname="RunoutAssetQuarantined"}', value: 1 }
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 151m
        exp_samples: []

  - name: a failed scrape or a restart does not repeat an old alert
    interval: 1m
    input_series:
      - { series: 'runout_start_timestamp_seconds{job="kubernetes-pods"}', values: 0x69 stale 0x69 8400x30 }
      - { series: 'runout_lost_messages_total{job="kubernetes-pods"}', values: 7x69 stale 7x69 0x30 }
      - { series: 'runout_store_errors_total{job="kubernetes-pods"}', values: 2x69 stale 2x69 0x30 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 71m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 130m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 142m
        exp_samples: []

  - name: a broker outage fires only RunoutSourceDown
    interval: 1m
    input_series:
      - { series: 'runout_start_timestamp_seconds{job="kubernetes-pods"}', values: 0x150 }
      - { series: 'runout_source_up{job="kubernetes-pods"}', values: 1x9 0x109 1x30 }
      - { series: 'runout_unavailable_partitions{job="kubernetes-pods"}', values: 0x9 6x109 0x30 }
      - { series: 'runout_kafka_errors_total{job="kubernetes-pods"}', values: 0x9 1+1x109 110x30 }
      - { series: 'runout_lag_messages{job="kubernetes-pods"}', values: 2000+500x9 6500x109 0x30 }
      - { series: 'runout_records_total{job="kubernetes-pods"}', values: 0+100x9 900x109 1000+100x30 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 14m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="RunoutSourceDown"}', value: 1 }
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 110m
        exp_samples:
          - { labels: '{alertname="RunoutSourceDown"}', value: 1 }
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 122m
        exp_samples: []

  - name: a leader election fires nothing, and a persistent partition failure fires
    interval: 1m
    input_series:
      - { series: 'runout_source_up{job="kubernetes-pods"}', values: 1x90 }
      - { series: 'runout_unavailable_partitions{job="kubernetes-pods"}', values: 0x4 2x2 0x21 1x29 0x30 }
      - { series: 'runout_kafka_errors_total{job="kubernetes-pods"}', values: 0x4 1x24 2+1x29 31x30 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 7m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 36m
        exp_samples:
          - { labels: '{alertname="RunoutPartitionsUnavailable"}', value: 1 }
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 50m
        exp_samples:
          - { labels: '{alertname="RunoutPartitionsUnavailable"}', value: 1 }
          - { labels: '{alertname="RunoutKafkaErrors"}', value: 1 }
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 70m
        exp_samples: []

  - name: a new stream without records fires only after an hour
    interval: 1m
    input_series:
      - { series: 'runout_source_up{job="kubernetes-pods"}', values: 1x120 }
      - { series: 'runout_records_total{job="kubernetes-pods"}', values: 0x89 1+1x30 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 59m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 76m
        exp_samples:
          - { labels: '{alertname="RunoutNoData"}', value: 1 }
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 95m
        exp_samples: []

  - name: a healthy stream does not mask a degraded one in another namespace
    interval: 1m
    input_series:
      - { series: 'runout_source_up{job="kubernetes-pods",namespace="a"}', values: 1x120 }
      - { series: 'runout_last_checkpoint_timestamp_seconds{job="kubernetes-pods",namespace="a"}', values: 60x120 }
      - { series: 'runout_checkpoint_stall_seconds{job="kubernetes-pods",namespace="a"}', values: 20x120 }
      - { series: 'runout_lag_messages{job="kubernetes-pods",namespace="a"}', values: 0+500x120 }
      - { series: 'runout_records_total{job="kubernetes-pods",namespace="a"}', values: 0x120 }
      - { series: 'runout_rejects_total{job="kubernetes-pods",namespace="a"}', values: 0+10x120 }
      - { series: 'runout_open_alerts{job="kubernetes-pods",namespace="a",severity="critical"}', values: 1x120 }
      - { series: 'runout_source_up{job="kubernetes-pods",namespace="b"}', values: 1x120 }
      - { series: 'runout_last_checkpoint_timestamp_seconds{job="kubernetes-pods",namespace="b"}', values: 0+60x120 }
      - { series: 'runout_lag_messages{job="kubernetes-pods",namespace="b"}', values: 900000-5000x120 }
      - { series: 'runout_records_total{job="kubernetes-pods",namespace="b"}', values: 0+1000x120 }
    promql_expr_test:
      - expr: count by (alertname, namespace) (ALERTS{alertstate="firing"})
        eval_time: 90m
        exp_samples:
          - { labels: '{alertname="RunoutNotCheckpointing",namespace="a"}', value: 1 }
          - { labels: '{alertname="RunoutSlowCheckpoints",namespace="a"}', value: 1 }
          - { labels: '{alertname="RunoutFallingBehind",namespace="a"}', value: 1 }
          - { labels: '{alertname="RunoutNoData",namespace="a"}', value: 1 }
          - { labels: '{alertname="RunoutRejectingRecords",namespace="a"}', value: 1 }
          - { labels: '{alertname="RunoutMachineCritical",namespace="a"}', value: 1 }
