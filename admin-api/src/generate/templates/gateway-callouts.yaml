      env:
        hostKeys: [PENSTOCK_PROXY_TOKEN]
---
# Envoy Gateway makes no cluster for a filter's calls, so this adds to its bootstrap. Name it in the
# Gateway's `spec.infrastructure.parametersRef`, or merge it into the EnvoyProxy that is there.
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: EnvoyProxy
metadata:
  name: penstock
  namespace: {namespace}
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
{clusters}
