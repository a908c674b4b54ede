# NATS with JetStream, from the PATH or from Debian's package.

nats_program() { command -v nats-server || echo "$CACHE/nats-server/nats-server"; }
nats_install() { [[ -x $(nats_program) ]] || deb_unpack nats-server nats-server; }
nats_create() { :; }

nats_launch() {
    detach "$(nats_program)" --addr 127.0.0.1 --port "$port" --user sendoff --pass "$password" \
        --jetstream --store_dir "$dir/data"
}

nats_ready() { is_listening; }
nats_url() { echo "nats://sendoff:$password@127.0.0.1:$port"; }
