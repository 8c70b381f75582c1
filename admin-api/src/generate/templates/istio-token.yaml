  # Put the token in the environment of the gateway's pods, from a Secret.
  vmConfig:
    env:
      - name: PENSTOCK_PROXY_TOKEN
        valueFrom: HOST
