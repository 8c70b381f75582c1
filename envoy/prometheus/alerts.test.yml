# promtool test rules alerts.test.yml
# Each case lists every alert that fires, so it also shows that the others stay quiet.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: an ordinary day, with a rollout, a noisy client and short blips
    interval: 1m
    input_series:
      - {series: 'up{job="penstock"}', values: 1x9 0 1x20}
      - {series: 'up{job="other"}', values: 0x30}
      - {series: penstock_storage_errors_total, values: 3x30}
      - {series: penstock_rule_file_error, values: 0x9 1 0x20}
      - {series: 'penstock_proxies{group="edge",state="current"}', values: 4x9 0 4x20}
      - {series: 'penstock_proxies{group="edge",state="behind"}', values: 0x9 4 0x20}
      - {series: 'penstock_proxies{group="edge",state="rejected"}', values: 0x30}
      - {series: 'penstock_proxies{group="edge",state="stale"}', values: 0x9 4x9 0x10}
      - {series: 'penstock_table_use_ratio{group="edge"}', values: 0.8x30}
      - {series: 'penstock_forgotten_keys_total{group="edge"}', values: 0x9 7x20}
      - {series: 'penstock_requests_total{outcome="allowed"}', values: 0+6000x30}
      - {series: 'penstock_requests_total{outcome="denied"}', values: 0+3000x30}
      - {series: 'penstock_adaptive_circuits{rule="api",state="closed"}', values: 4x30}
      - {series: 'penstock_adaptive_circuits{rule="api",state="open"}', values: 0x9 1 0x20}
      - {series: 'penstock_open_breakers{group="edge"}', values: 0x9 1 0x20}
      - {series: penstock_quota_store_up, values: 1x9 0 1x20}
      - {series: 'penstock_quota_calls_total{group="edge",result="ok"}', values: 0+6000x30}
      - {series: 'penstock_quota_calls_total{group="edge",result="failed"}', values: 0+60x30}
      - {series: 'penstock_quota_call_duration_seconds_bucket{group="edge",le="0.005"}', values: 0+6000x30}
      - {series: 'penstock_quota_call_duration_seconds_bucket{group="edge",le="+Inf"}', values: 0+6006x30}
    promql_expr_test:
      - {expr: &fired 'count by (alertname) (max_over_time(ALERTS{alertstate="firing"}[30m]))', eval_time: 30m, exp_samples: []}

  - name: a quiet night, when the few requests that come are refused
    interval: 1m
    input_series:
      - {series: 'penstock_requests_total{outcome="allowed"}', values: 0x30}
      - {series: 'penstock_requests_total{outcome="denied"}', values: 0+10x30}
      - {series: 'penstock_quota_calls_total{group="edge",result="ok"}', values: 0x30}
      - {series: 'penstock_quota_calls_total{group="edge",result="failed"}', values: 0x30}
    promql_expr_test:
      - {expr: *fired, eval_time: 30m, exp_samples: []}

  - name: trouble on the server
    interval: 1m
    input_series:
      - {series: 'up{job="penstock",instance="a"}', values: 0x30}
      - {series: penstock_storage_errors_total, values: 0x9 1x20}
      - {series: penstock_rule_file_error, values: 1x30}
    promql_expr_test:
      - expr: *fired
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="PenstockDown"}', value: 1}
          - {labels: '{alertname="PenstockStorageFailing"}', value: 1}
          - {labels: '{alertname="PenstockRuleFileBroken"}', value: 1}

  - name: trouble on the proxies, in one group at a time
    interval: 1m
    input_series:
      - {series: 'penstock_proxies{group="gone",state="current"}', values: 0x30}
      - {series: 'penstock_proxies{group="gone",state="stale"}', values: 2x30}
      - {series: 'penstock_proxies{group="old",state="rejected"}', values: 2x30}
      - {series: 'penstock_proxies{group="far",state="behind"}', values: 2x30}
      - {series: 'penstock_table_use_ratio{group="far"}', values: 0.95x30}
      - {series: 'penstock_forgotten_keys_total{group="far"}', values: 0+5x30}
    promql_expr_test:
      - expr: count by (alertname, group) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="PenstockNoProxies",group="gone"}', value: 1}
          - {labels: '{alertname="PenstockRulesRejected",group="old"}', value: 1}
          - {labels: '{alertname="PenstockProxiesBehind",group="far"}', value: 1}
          - {labels: '{alertname="PenstockTableFilling",group="far"}', value: 1}
          - {labels: '{alertname="PenstockForgettingKeys",group="far"}', value: 1}

  - name: most traffic is refused, and a circuit swings between open and probing
    interval: 1m
    input_series:
      - {series: 'penstock_requests_total{outcome="allowed"}', values: 0+1500x30}
      - {series: 'penstock_requests_total{outcome="denied"}', values: 0+4500x30}
      - {series: 'penstock_adaptive_circuits{rule="api",state="open"}', values: 1 0 1 0 1 0x25}
      - {series: 'penstock_adaptive_circuits{rule="api",state="probing"}', values: 0 1 0 1 0 0x25}
    promql_expr_test:
      - expr: *fired
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="PenstockRefusingMostTraffic"}', value: 1}
          - {labels: '{alertname="PenstockCircuitOpen"}', value: 1}
    alert_rule_test:
      - alertname: PenstockRefusingMostTraffic
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: 75% of all requests are refused
              description: "`penstock top` tells an attack from a limit that is too low, or from a load balancer that is counted as one client."

  - name: the quota service is slow and failing
    interval: 1m
    input_series:
      - {series: 'penstock_open_breakers{group="edge"}', values: 1x30}
      - {series: penstock_quota_store_up, values: 0x30}
      - {series: penstock_quota_store_forgotten_keys_total, values: 0+5x30}
      - {series: 'penstock_quota_calls_total{group="edge",result="ok"}', values: 0+900x30}
      - {series: 'penstock_quota_calls_total{group="edge",result="failed"}', values: 0+100x30}
      - {series: 'penstock_quota_call_duration_seconds_bucket{group="edge",le="0.025"}', values: 0+800x30}
      - {series: 'penstock_quota_call_duration_seconds_bucket{group="edge",le="0.1"}', values: 0+900x30}
      - {series: 'penstock_quota_call_duration_seconds_bucket{group="edge",le="+Inf"}', values: 0+1000x30}
    promql_expr_test:
      - expr: *fired
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="PenstockQuotaUnreachable"}', value: 1}
          - {labels: '{alertname="PenstockQuotaCallsFailing"}', value: 1}
          - {labels: '{alertname="PenstockQuotaSlow"}', value: 1}
          - {labels: '{alertname="PenstockQuotaStoreDown"}', value: 1}
          - {labels: '{alertname="PenstockQuotaStoreFull"}', value: 1}
