settings:
  headers: both
  ipv6_prefix: 56
rules:
  - name: login
    description: Slow down password guessing
    groups: [default]
    match:
      hosts: [api.example.com, "*.example.org"]
      methods: [POST]
      paths: [/login, /users/*/posts, /api/**]
      headers: {x-plan: [free, trial], x-client: {regex: 'app/\d+'}}
      query: {debug: "*"}
      ips: [10.0.0.0/8, "2001:db8::/32"]
      routes: [checkout]
    unless: {paths: [/api/health]}
    key: [header:x-api-key]
    on_missing_key: deny
    limit: 5/min
    algorithm: token_bucket
    burst: 10
    max_delay: 500ms
    cost: {from: header:x-cost, default: 2}
    count: {status: [401, 5xx]}
    ban: 15m
    scope: proxy
    mode: "off"
    overrides:
      - {match: {ips: 10.1.0.0/16}, limit: unlimited}
      - {match: {jwt: {plan: pro}}, limit: 600/min}
      - {key: partner-7, limit: 6000/min}
      - {fingerprint: 000102030405060708090a0b0c0d0e0f, limit: 0}
    response: {status: 429, body: Slow down, headers: {x-help: /docs/limits}}
  - name: monthly
    key: jwt:sub
    limit: 30000000000/month
    timezone: Europe/Berlin
    scope: fleet
    exact: true
    on_outage: allow
  - name: protect
    limit: 500/s
    adaptive:
      target: {latency_p95: 200ms, error_rate: 5%}
      min: 50/s
      decrease: 0.75
