# For an Envoy that you already run. Written by `penstock envoy-config --format snippet`.

# 1. In the HttpConnectionManager: after CORS and jwt_authn, and before the router.
http_filters:
{filter}

# 2. There too, if any rule uses `ip`.
{client_address}
