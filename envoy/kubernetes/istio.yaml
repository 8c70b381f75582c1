# Penstock on an Istio gateway. Written by `penstock envoy-config --format istio`.
#
# Client addresses: the gateway's pods must say how many load balancers stand in front of them,
# with the annotation
#   proxy.istio.io/config: '{"gatewayTopology": {"numTrustedProxies": 0}}'
# Behind a TCP load balancer, its Service also needs `externalTrafficPolicy: Local`.
#
# CORS: Istio puts its CORS filter after every plugin. So preflights count, unless a rule has
# `unless: {methods: OPTIONS}`, and a 429 has only the CORS headers in the rule's `response`.
apiVersion: extensions.istio.io/v1alpha1
kind: WasmPlugin
metadata:
  name: penstock
  namespace: "istio-system"
spec:
  selector:
    matchLabels:
      istio: "ingressgateway"
  url: "http://penstock.penstock.svc.cluster.local:8070/filter.wasm"
  sha256: PUT_HERE_WHAT_PENSTOCK_FILTER_PRINTS
  # After authentication, so that rules can read verified JWT claims.
  phase: AUTHZ
  # A pod that cannot fetch the module serves without limits. With FAIL_RELOAD or FAIL_CLOSE it
  # would refuse everything: choose one of those only if the URL is always up.
  failStrategy: FAIL_OPEN
  pluginConfig:
    group: "default"
    # The token comes from PENSTOCK_PROXY_TOKEN in Envoy's environment.
    admin:
      cluster: "outbound|8070||penstock.penstock.svc.cluster.local"
    # These apply from start-up until the server's rules arrive.
    rules: []
  # Put the token in the environment of the gateway's pods, from a Secret.
  vmConfig:
    env:
      - name: PENSTOCK_PROXY_TOKEN
        valueFrom: HOST
