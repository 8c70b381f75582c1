# Someone's own Envoy, with a mark at each place where a part of envoy/snippet.yaml goes.
# It has no node, and keeps none of the filter's stats.
stats_config:
  stats_matcher:
    inclusion_list:
      patterns: [{prefix: server.}]
static_resources:
  listeners:
    - address:
        socket_address:
          address: 127.0.0.1
          port_value: 10000
      filter_chains:
        - filters:
            - name: http
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: shop
# CLIENT ADDRESS
                route_config:
                  virtual_hosts:
                    - name: shop
                      domains: ["*"]
                      routes:
                        - match: {prefix: /exempt}
                          route: {cluster: shop}
                          typed_per_filter_config:
                            penstock:
                              "@type": type.googleapis.com/envoy.config.route.v3.FilterConfig
                              disabled: true
                        - match: {prefix: /}
                          route: {cluster: shop}
                http_filters:
                  - name: gzip
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.compressor.v3.Compressor
                      compressor_library:
                        name: gzip
                        typed_config:
                          "@type": type.googleapis.com/envoy.extensions.compression.gzip.compressor.v3.Gzip
                  - name: sign-in
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.lua.v3.Lua
                      default_source_code:
                        inline_string: |
                          function envoy_on_request(request)
                            if request:headers():get(":path") == "/closed" then
                              request:respond({[":status"] = "403"}, "")
                            end
                            request:headers():replace("x-user", request:headers():get("x-login") or "guest")
                          end
# FILTER
                  - name: buffer
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.buffer.v3.Buffer
                      max_request_bytes: 100000
                  - name: router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
  clusters:
    - name: shop
      load_assignment:
        cluster_name: shop
        endpoints:
          - lb_endpoints:
              - endpoint:
                  address:
                    socket_address:
                      address: 127.0.0.1
                      port_value: 8080
# CLUSTER
