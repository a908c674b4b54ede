# Redis, from conda-forge.

REDIS_VERSION=8.8.0

redis_prefix() { echo "$CACHE/redis-$REDIS_VERSION"; }

redis_install() {
    conda_install "$(redis_prefix)" redis-server "redis-server=$REDIS_VERSION"
}

redis_create() { ln -s "$(redis_prefix)/bin" "$dir/bin"; }

redis_launch() {
    detach "$dir/bin/redis-server" --bind 127.0.0.1 --port "$port" --requirepass "$password" \
        --dir "$dir" --appendonly yes --appendfsync always --save ''
}

redis_ready() { [[ $(REDISCLI_AUTH=$password "$dir/bin/redis-cli" -h 127.0.0.1 -p "$port" ping) == PONG ]]; }
redis_url() { echo "redis://:$password@127.0.0.1:$port"; }
