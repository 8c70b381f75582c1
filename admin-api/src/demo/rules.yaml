rules:
  - name: per-client
    description: No one address may crowd out the others
    key: ip
    limit: 10/s
    burst: 30
    unless: {paths: /health}

  - name: login
    description: Slow down password guessing
    match: {methods: POST, paths: /login}
    key: ip
    limit: 5/min

  - name: api-plans
    description: Each API key's allowance, counted across both proxies
    match: {paths: /api/**}
    key: header:x-api-key
    limit: 300/min
    burst: 30
    scope: fleet
    overrides:
      - {key: demo-partner-7f3a, limit: 3000/min}

  - name: search-trial
    description: Would a tighter limit on search hurt anyone?
    match: {paths: /search}
    key: ip
    limit: 2/s
    mode: shadow

  - name: protect-checkout
    description: Shed load while checkout is slow, which is for 30 s in every 90
    match: {paths: /checkout}
    limit: 40/s
    adaptive:
      controller: aimd
      target: {latency_p95: 200ms}
      min: 5/s
