  # Calls are spread over every address of the name, less any replica that cannot reach Redis.
  health_checks:
    - timeout: 1s
      interval: 2s
      no_traffic_interval: 2s
      unhealthy_threshold: 2
      healthy_threshold: 1
      http_health_check:
        path: /readyz
