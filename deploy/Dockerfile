# From the top of the repository: docker build -f deploy/Dockerfile -t wasmstep .

FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked

FROM debian:bookworm-slim
RUN apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --system --uid 10001 wasmstep \
 && install -d -o wasmstep -m 700 /data
COPY --from=build /source/target/release/wasmstep /usr/local/bin/
USER 10001
WORKDIR /data
VOLUME /data
ENV WASMSTEP_DB=/data/state.db WASMSTEP_LISTEN=0.0.0.0:7878 XDG_CACHE_HOME=/data/cache
EXPOSE 7878
ENTRYPOINT ["wasmstep"]
CMD ["serve", "--json"]
