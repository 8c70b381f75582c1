# The server, and one Envoy in front of a sample service. docs/deploy.md has the commands.
name: penstock

services:
  penstock:
    build: .
    environment:
      PENSTOCK_ADMIN_TOKEN: ${PENSTOCK_ADMIN_TOKEN:?make one with openssl rand -hex 24}
      PENSTOCK_PROXY_TOKEN: ${PENSTOCK_PROXY_TOKEN:?make one with openssl rand -hex 24}
      # For commands: docker compose exec penstock penstock status
      PENSTOCK_TOKEN: ${PENSTOCK_ADMIN_TOKEN}
    ports: ["127.0.0.1:8070:8070"]
    volumes: ["data:/data"]
    restart: unless-stopped

  # Writes Envoy's two files, and exits. With them, Envoy can start while the server is down.
  configure:
    build: .
    entrypoint: [sh, -ec]
    command:
      - |
        penstock filter --out penstock.wasm
        penstock envoy-config --listen 0.0.0.0:10000 --upstream upstream:80 \
          --server penstock:8070 --filter /config/penstock.wasm > envoy.yaml
    volumes: ["config:/data"]

  envoy:
    image: envoyproxy/envoy:v1.40-latest
    command: [envoy, --config-path, /config/envoy.yaml]
    environment:
      PENSTOCK_PROXY_TOKEN: ${PENSTOCK_PROXY_TOKEN}
    ports: ["127.0.0.1:10000:10000"]
    volumes: ["config:/config:ro"]
    depends_on:
      configure:
        condition: service_completed_successfully
    restart: unless-stopped

  upstream:
    image: nginx:stable-alpine
    restart: unless-stopped

volumes:
  data:
  config:
