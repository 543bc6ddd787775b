# From the repository's root: docker build -f deploy/Dockerfile -t runout:0.1.0 .

# The vendored OpenSSL, zlib, libcurl and librdkafka need gcc, g++, make and perl, which this image has, and cmake.
FROM rust:1.95-bookworm AS build
# hadolint ignore=DL3008
RUN apt-get update && apt-get install --yes --no-install-recommends cmake && rm -rf /var/lib/apt/lists/*
WORKDIR /src
COPY . .
# Cargo features, comma-separated. An empty value builds the edge binary, without training and wgpu.
ARG FEATURES=default
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo build --release --locked --bin runout --no-default-features --features "$FEATURES" \
    && cp target/release/runout /runout

FROM debian:bookworm-slim
# TLS to Kafka and S3 uses the system's CA store.
# Debian drops superseded versions, so a pin would break the build.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && mkdir /etc/runout \
    && useradd --uid 10001 --user-group --no-log-init --create-home --home-dir /var/lib/runout runout
COPY --from=build /runout /usr/local/bin/runout
COPY --chmod=755 deploy/kubernetes/supervise.sh /usr/local/bin/supervise.sh
# A number, so that Kubernetes can verify runAsNonRoot.
USER 10001:10001
WORKDIR /var/lib/runout
EXPOSE 8080
ENTRYPOINT ["runout"]
CMD ["--help"]
