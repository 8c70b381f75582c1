# Penstock on Envoy Gateway. Written by `penstock envoy-config --format envoy-gateway`.
#
# Envoy Gateway puts Wasm filters after CORS and JWT, which is the order that Penstock needs.
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: EnvoyExtensionPolicy
metadata:
  name: penstock
  namespace: "default"
spec:
  targetRefs:
    - group: gateway.networking.k8s.io
      kind: Gateway
      name: "eg"
  wasm:
    - name: penstock
      code:
        type: HTTP
        http:
          url: "http://penstock.penstock.svc.cluster.local:8070/filter.wasm"
          sha256: PUT_HERE_WHAT_PENSTOCK_FILTER_PRINTS
      # Envoy Gateway never reloads a failed VM. With false, a failure refuses every request.
      failOpen: true
      config:
        group: "default"
        # The token comes from PENSTOCK_PROXY_TOKEN in Envoy's environment.
        admin:
          cluster: "penstock"
        # These apply from start-up until the server's rules arrive.
        rules: []
      env:
        hostKeys: [PENSTOCK_PROXY_TOKEN]
---
# Envoy Gateway makes no cluster for a filter's calls, so this adds to its bootstrap. Name it in the
# Gateway's `spec.infrastructure.parametersRef`, or merge it into the EnvoyProxy that is there.
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: EnvoyProxy
metadata:
  name: penstock
  namespace: "default"
spec:
  provider:
    type: Kubernetes
    kubernetes:
      envoyDeployment:
        container:
          env:
            # The Secret must be where the Envoy pods run: envoy-gateway-system, by default.
            - name: PENSTOCK_PROXY_TOKEN
              valueFrom:
                secretKeyRef:
                  name: penstock-proxy
                  key: PENSTOCK_PROXY_TOKEN
  bootstrap:
    type: Merge
    value: |
      static_resources:
        clusters:
          - name: penstock
            type: STRICT_DNS
            dns_lookup_family: V4_PREFERRED
            connect_timeout: 2s
            load_assignment:
              cluster_name: penstock
              endpoints:
                - lb_endpoints:
                    - endpoint:
                        address:
                          socket_address:
                            address: "penstock.penstock.svc.cluster.local"
                            port_value: 8070
