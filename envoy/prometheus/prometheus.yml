# Scrapes `penstock serve`, which adds up the figures of every proxy. Paths are relative to this file.
rule_files:
  - alerts.yml

scrape_configs:
  - job_name: penstock # PenstockDown selects this name.
    scrape_interval: 15s
    authorization:
      # penstock token create prometheus --role viewer > penstock.token
      credentials_file: penstock.token
    # With TLS:
    # scheme: https
    # tls_config: {ca_file: ca.pem}
    static_configs:
      - targets: ["127.0.0.1:8070"]

# Each `--quota-only` replica, here behind the Service of kubernetes/quota.yaml:
#  - job_name: penstock-quota
#    authorization:
#      credentials_file: penstock-viewer.token # What their PENSTOCK_VIEWER_TOKEN holds.
#    dns_sd_configs:
#      - {names: [penstock-quota.penstock.svc.cluster.local], type: A, port: 8070}
