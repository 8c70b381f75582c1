---
# The load balancers in front of the gateway that add to X-Forwarded-For.
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: ClientTrafficPolicy
metadata:
  name: penstock-client-address
  namespace: {namespace}
spec:
  targetRefs:
    - group: gateway.networking.k8s.io
      kind: Gateway
      name: {gateway}
  clientIPDetection:
    xForwardedFor:
      numTrustedHops: {trusted_hops}
