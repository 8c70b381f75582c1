# `critical`: limits are not enforced as written, or clients are being turned away by a fault.
# Refusing a client is a limiter's job, so only refusals of a large share of all traffic alert.
groups:
  - name: penstock-server
    rules:
      - alert: PenstockDown
        expr: up{job="penstock"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Prometheus cannot scrape Penstock at {{ $labels.instance }}"
          description: Proxies keep their rules, but nothing can be edited, and fleet rules may be on their outage policy. Check the process, then the scrape token.

      - alert: PenstockStorageFailing
        expr: increase(penstock_storage_errors_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Penstock cannot write to its database
          description: Edits are refused and charts are not saved. Check the disk that holds the data folder; the server's log has the error.

      - alert: PenstockRuleFileBroken
        expr: penstock_rule_file_error == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The watched rule file cannot be loaded
          description: The last good rules stay in force. `penstock status` shows the error.

  - name: penstock-proxies
    rules:
      - alert: PenstockNoProxies
        expr: sum without (state) (penstock_proxies{state!="stale"}) == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "No proxy of group {{ $labels.group }} is reporting"
          description: Running proxies keep their last rules, but miss edits and bans. Check Envoy's log, its cluster for Penstock, and the proxy token.

      - alert: PenstockRulesRejected
        expr: penstock_proxies{state="rejected"} > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Proxies of group {{ $labels.group }} refused the current rules"
          description: They run earlier rules. `penstock status` shows the reason. Upgrade their filter, or run `penstock rollback`.

      - alert: PenstockProxiesBehind
        expr: penstock_proxies{state="behind"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Proxies of group {{ $labels.group }} report, but have not taken the current rules"
          description: "`penstock status` names them. The server's replies may be timing out on the way."

      - alert: PenstockTableFilling
        expr: penstock_table_use_ratio > 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A key table in group {{ $labels.group }} is {{ $value | humanizePercentage }} full"
          description: Raise `max_keys` in the filter's configuration before it starts to forget clients.

      - alert: PenstockForgettingKeys
        expr: rate(penstock_forgotten_keys_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Proxies of group {{ $labels.group }} are forgetting live keys"
          description: Light users get fresh buckets; blocked clients stay blocked. Raise `max_keys`, or find the rule whose key clients can vary at will.

  - name: penstock-traffic
    rules:
      - alert: PenstockRefusingMostTraffic
        expr: |
          sum without (outcome) (rate(penstock_requests_total{outcome="denied"}[5m]))
            / (sum without (outcome) (rate(penstock_requests_total[5m])) > 1)
            > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of all requests are refused"
          description: "`penstock top` tells an attack from a limit that is too low, or from a load balancer that is counted as one client."

      - alert: PenstockCircuitOpen
        expr: sum without (state) (penstock_adaptive_circuits{state!="closed"}) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Rule {{ $labels.rule }} has cut off its upstream"
          description: The upstream is past the rule's `trip` threshold, and clients get 503. The circuit closes by itself once probes succeed.

  - name: penstock-fleet
    rules:
      - alert: PenstockQuotaUnreachable
        expr: penstock_open_breakers > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Proxies of group {{ $labels.group }} cannot use the quota service"
          description: Fleet rules are on their `on_outage` policy. Check the quota service and Redis. Limits resume by themselves.

      - alert: PenstockQuotaStoreDown
        expr: penstock_quota_store_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The store of fleet counts is failing at {{ $labels.instance }}"
          description: Redis does not answer, or the embedded store cannot save to its disk. The server's log has the error.

      - alert: PenstockQuotaStoreFull
        expr: rate(penstock_quota_store_forgotten_keys_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The embedded store is forgetting live buckets of fleet rules
          description: Raise `--fleet-max-keys`, or move to Redis.

      - alert: PenstockQuotaCallsFailing
        expr: |
          sum without (result) (rate(penstock_quota_calls_total{result="failed"}[5m]))
            / sum without (result) (rate(penstock_quota_calls_total[5m]))
            > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of quota calls from group {{ $labels.group }} fail"
          description: Their requests fall back to `on_outage`. Check the load on the quota service and Redis.

      - alert: PenstockQuotaSlow
        expr: histogram_quantile(0.99, rate(penstock_quota_call_duration_seconds_bucket[5m])) > 0.025
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Quota calls from group {{ $labels.group }} take {{ $value | humanizeDuration }} at p99"
          description: Requests that no lease covers wait this long. Add quota replicas, or move them nearer to the proxies and Redis.
