# Penstock on an Istio gateway. Written by `penstock envoy-config --format istio`.
#
# Client addresses: the gateway's pods must say how many load balancers stand in front of them,
# with the annotation
#   proxy.istio.io/config: '{{"gatewayTopology": {{"numTrustedProxies": {trusted_hops}}}}}'
# Behind a TCP load balancer, its Service also needs `externalTrafficPolicy: Local`.
#
# CORS: Istio puts its CORS filter after every plugin. So preflights count, unless a rule has
# `unless: {{methods: OPTIONS}}`, and a 429 has only the CORS headers in the rule's `response`.
apiVersion: extensions.istio.io/v1alpha1
kind: WasmPlugin
metadata:
  name: penstock
  namespace: {namespace}
spec:
  selector:
    matchLabels:
      istio: {gateway}
  url: {url}
  sha256: {sha256}
  # After authentication, so that rules can read verified JWT claims.
  phase: AUTHZ
  # A pod that cannot fetch the module serves without limits. With FAIL_RELOAD or FAIL_CLOSE it
  # would refuse everything: choose one of those only if the URL is always up.
  failStrategy: FAIL_OPEN
  pluginConfig:
{filter_config}
