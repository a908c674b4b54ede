# `docker build -t sendoff .` makes the relay's image. See docs/guides/deploy.md.
FROM rust:1.95-bookworm AS source
WORKDIR /source
COPY . .

FROM source AS build
RUN cargo build --release --locked --package sendoff-cli

FROM build AS build-orders
RUN cargo build --release --locked --package orders

FROM debian:bookworm-slim AS runtime
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /source/target/release/sendoff /usr/local/bin/
# A number, so that Kubernetes can tell that it is not root.
USER 65532:65532
# Where `sendoff.toml` is looked for.
WORKDIR /etc/sendoff
# Off loopback, all but health and metrics is closed until SENDOFF_ADMIN__TOKEN is set.
ENV SENDOFF_ADMIN__LISTEN=0.0.0.0:8780
EXPOSE 8780

# The example of deploy/compose.yaml: one image that is the API or the worker.
FROM runtime AS orders
COPY --from=build-orders /source/target/release/orders /source/target/release/orders-services /usr/local/bin/
ENV LISTEN=0.0.0.0:8080 ADMIN_LISTEN=0.0.0.0:8780
EXPOSE 8080
CMD ["orders"]

FROM runtime AS sendoff
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s CMD ["sendoff", "health", "--address", "127.0.0.1:8780"]
ENTRYPOINT ["sendoff"]
CMD ["run"]
