# RabbitMQ, from conda-forge.

RABBITMQ_VERSION=4.2.5

rabbitmq_prefix() { echo "$CACHE/rabbitmq-$RABBITMQ_VERSION"; }

rabbitmq_install() {
    conda_install "$(rabbitmq_prefix)" rabbitmq-server "rabbitmq-server=$RABBITMQ_VERSION"
}

# The tests need a size limit that is below Sendoff's own.
rabbitmq_create() {
    free_port >"$dir/epmd-port" && free_port >"$dir/node-port" && echo '[].' >"$dir/plugins" &&
        cat >"$dir/rabbitmq.conf" <<CONF
listeners.tcp.1 = 127.0.0.1:$port
default_user = sendoff
default_pass = x$password
max_message_size = 2097152
CONF
}

# Erlang's name server would otherwise start by itself, on every interface, and outlive the broker.
rabbitmq_launch() {
    detach env HOME="$dir" PATH="$(rabbitmq_prefix)/bin:$PATH" \
        ERL_EPMD_ADDRESS=127.0.0.1 ERL_EPMD_PORT="$(<"$dir/epmd-port")" \
        RABBITMQ_NODENAME=rabbit@localhost RABBITMQ_DIST_PORT="$(<"$dir/node-port")" \
        RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS='-kernel inet_dist_use_interface {127,0,0,1}' \
        RABBITMQ_CONFIG_FILE="$dir/rabbitmq.conf" RABBITMQ_ENABLED_PLUGINS_FILE="$dir/plugins" \
        RABBITMQ_MNESIA_BASE="$dir/data" RABBITMQ_LOG_BASE="$dir" RABBITMQ_LOGS=- \
        sh -c 'setpriv --pdeathsig KILL epmd & exec rabbitmq-server'
}

rabbitmq_ready() { is_listening; }
rabbitmq_url() { echo "amqp://sendoff:x$password@127.0.0.1:$port"; }
