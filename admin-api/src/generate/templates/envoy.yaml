# {summary}
# Written by `penstock envoy-config`.

# The id names this proxy on the dashboard. Give each its own with `envoy --service-node NAME`.
node:
  id: envoy
  cluster: {group}

# Envoy's own admin interface has no authentication: keep it on loopback.
admin:
  address:
    socket_address:
      address: {admin_host}
      port_value: {admin_port}

# Turns the filter's counters into `penstock_requests{{outcome}}` and
# `penstock_rule{{rule, outcome}}` at /stats/prometheus.
stats_config:
  stats_tags:
    - tag_name: rule
      regex: '^wasmcustom\.penstock\.(?:rule|adaptive)\.((.+)\.)[a-z_]+$'
    - tag_name: outcome
      regex: '^wasmcustom\.penstock\.(?:requests|rule\..+)(\.([a-z_]+))$'

static_resources:
  listeners:
    - name: ingress
      address:
        socket_address:
          address: {listen_host}
          port_value: {listen_port}
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: ingress

{client_address}

                # Outcome and rule are "-" for a request that simply passed. The query is left out,
                # as it may hold a key.
                access_log:
                  - name: envoy.access_loggers.stdout
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.access_loggers.stream.v3.StdoutAccessLog
                      log_format:
                        text_format_source:
                          inline_string: "%START_TIME% %DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT% %REQ(:METHOD)% %PATH(NQ)% %RESPONSE_CODE% %DURATION%ms outcome=%FILTER_STATE(wasm.penstock.outcome:PLAIN)% rule=%FILTER_STATE(wasm.penstock.rule:PLAIN)%\n"

                route_config:
                  virtual_hosts:
                    - name: all
                      domains: ["*"]
                      routes:
                        - name: default
                          match:
                            prefix: /
                          route:
                            cluster: upstream

                http_filters:
                  # First, so that preflights use no quota and a 429 has its CORS headers. It does
                  # nothing until a route or a virtual host has a CORS policy.
                  - name: envoy.filters.http.cors
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.cors.v3.Cors

                  # For rules that read JWT claims, put envoy.filters.http.jwt_authn here, with
                  # `payload_in_metadata` set on each provider.

{filter}

                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router

  clusters:
{clusters}
