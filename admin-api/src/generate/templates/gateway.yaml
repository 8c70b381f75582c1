# Penstock on Envoy Gateway. Written by `penstock envoy-config --format envoy-gateway`.
#
# Envoy Gateway puts Wasm filters after CORS and JWT, which is the order that Penstock needs.
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: EnvoyExtensionPolicy
metadata:
  name: penstock
  namespace: {namespace}
spec:
  targetRefs:
    - group: gateway.networking.k8s.io
      kind: Gateway
      name: {gateway}
  wasm:
    - name: penstock
      code:
        type: HTTP
        http:
          url: {url}
          sha256: {sha256}
      # Envoy Gateway never reloads a failed VM. With false, a failure refuses every request.
      failOpen: true
      config:
{filter_config}
