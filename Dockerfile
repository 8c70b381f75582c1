FROM rust:1.100-trixie AS build
RUN rustup target add wasm32-unknown-unknown
WORKDIR /src
COPY . .
RUN cargo build --locked --release -p penstock

FROM debian:trixie-slim
# The certificates are for a Redis, or a server, behind a public authority. They are not pinned,
# because Debian withdraws a version when it updates it.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && install --directory --owner 10001 --group 10001 /data
COPY --from=build /src/target/release/penstock /usr/local/bin/penstock
USER 10001:10001
WORKDIR /data
# Variables, so that they still hold for `docker run penstock serve --redis URL`.
ENV PENSTOCK_LISTEN=0.0.0.0:8070
ENV PENSTOCK_DATA=/data
EXPOSE 8070
ENTRYPOINT ["penstock"]
CMD ["serve"]
