FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked -p hermes-cli

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl git openssh-client procps tini tzdata \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 hermes \
    && install -d -o hermes -g hermes -m 700 /data /workspace
COPY --from=build /src/target/release/hermes /usr/local/bin/hermes

# There is no VOLUME line on purpose: `docker run --rm` deletes an anonymous volume with the
# container, and Hermes could not tell it from one that lasts. Without a volume, it warns.
ENV HERMES_HOME=/data HERMES_MODEL_CACHE=/data/cache/models LANG=C.UTF-8
USER hermes
WORKDIR /workspace
ENTRYPOINT ["tini", "--", "hermes"]
