# moto, a mock of AWS, from PyPI.

MOTO_VERSION=5.2.7

moto_prefix() { echo "$CACHE/moto-$MOTO_VERSION"; }

moto_install() {
    [[ -x $(moto_prefix)/bin/moto_server ]] || pip_install "$(moto_prefix)" "moto[server]==$MOTO_VERSION"
}

moto_create() { ln -s "$(moto_prefix)/bin" "$dir/bin"; }

moto_launch() {
    detach env AWS_EC2_METADATA_DISABLED=true AWS_ACCESS_KEY_ID=test AWS_SECRET_ACCESS_KEY=test \
        "$dir/bin/moto_server" --host 127.0.0.1 --port "$port"
}

moto_ready() { is_listening; }
moto_url() { echo "http://127.0.0.1:$port"; }
