# Without this, a client picks its own address in X-Forwarded-For, and so its own
# bucket. The hops are the load balancers in front of Envoy that add to that header.
use_remote_address: true
xff_num_trusted_hops: {trusted_hops}
