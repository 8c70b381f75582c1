# For an Envoy that you already run. Written by `penstock envoy-config --format snippet`.

# 1. In the HttpConnectionManager: after CORS and jwt_authn, and before the router.
http_filters:
  - name: penstock
    typed_config:
      "@type": type.googleapis.com/envoy.extensions.filters.http.wasm.v3.Wasm
      config:
        name: penstock
        # Should a worker's VM ever fail, it answers 503 until a new one has
        # started. FAIL_OPEN would keep serving, with no limits until a restart.
        failure_policy: FAIL_RELOAD
        vm_config:
          # Filters with the same vm_id and group share their counts.
          vm_id: penstock
          runtime: envoy.wasm.runtime.v8
          # `penstock filter` writes it.
          code:
            local:
              filename: "penstock.wasm"
          environment_variables:
            host_env_keys: [PENSTOCK_PROXY_TOKEN]
        configuration:
          "@type": type.googleapis.com/google.protobuf.StringValue
          value: |
            group: "default"
            # The token comes from PENSTOCK_PROXY_TOKEN in Envoy's environment.
            admin:
              cluster: "penstock"
            # These apply from start-up until the server's rules arrive.
            rules: []

# 2. There too, if any rule uses `ip`.
# Without this, a client picks its own address in X-Forwarded-For, and so its own
# bucket. The hops are the load balancers in front of Envoy that add to that header.
use_remote_address: true
xff_num_trusted_hops: 0

# 3. In static_resources.
clusters:
  - name: penstock
    type: STATIC
    dns_lookup_family: V4_PREFERRED
    connect_timeout: 2s
    load_assignment:
      cluster_name: penstock
      endpoints:
        - lb_endpoints:
            - endpoint:
                address:
                  socket_address:
                    address: "127.0.0.1"
                    port_value: 8070
