# Envoy fetches the module when it starts, and cannot serve until it has.
code:
  remote:
    http_uri:
      uri: {url}
      cluster: {cluster}
      timeout: 10s
    sha256: {sha256}
    retry_policy:
      num_retries: 1000000
      retry_back_off:
        base_interval: 0.5s
        max_interval: 5s
