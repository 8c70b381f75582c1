extends: default
rules:
  comments:
    min-spaces-from-content: 1
  document-start: disable
  # Envoy's type names and Prometheus's expressions are long.
  line-length: disable
