FROM rust:1.96-bookworm AS build
RUN rustup target add wasm32-unknown-unknown
WORKDIR /src
COPY . .
RUN cargo build --locked --release -p penstock

FROM debian:bookworm-slim
# The certificates are for a Redis, or a server, behind a public authority.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && install --directory --owner 10001 --group 10001 /data
COPY --from=build /src/target/release/penstock /usr/local/bin/penstock
USER 10001:10001
WORKDIR /data
EXPOSE 8070
ENTRYPOINT ["penstock"]
CMD ["serve", "--listen", "0.0.0.0:8070", "--data", "/data"]
