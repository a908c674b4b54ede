# Starts, stops and replicates the test servers.
#
# Each server has a file in servers/ with these functions:
#   NAME_install  installs its programs
#   NAME_create   creates its data
#   NAME_launch   starts it with `detach`
#   NAME_ready    succeeds once it accepts connections
#   NAME_url      prints its URL
#   NAME_follow   optional: starts a copy of a primary's files as a replica of $primary_port
# They can read $name, $dir, $port and $password, which `select_server` sets. The nodes of a cluster
# share the functions of their $kind, which is their name without its number.

SERVERS=(mysql mariadb postgres moto nats rabbitmq redis)
NODES=(group{1..3} galera{1..3})
SERVERS_DIR=$(realpath -m "${SENDOFF_SERVERS_DIR:-${TMPDIR:-/tmp}/sendoff-servers-$EUID}")

source "$ROOT/scripts/lib/servers/mysqld.sh"
source "$ROOT/scripts/lib/servers/mysql.sh"
source "$ROOT/scripts/lib/servers/mariadb.sh"
source "$ROOT/scripts/lib/servers/postgres.sh"
source "$ROOT/scripts/lib/servers/moto.sh"
source "$ROOT/scripts/lib/servers/nats.sh"
source "$ROOT/scripts/lib/servers/rabbitmq.sh"
source "$ROOT/scripts/lib/servers/redis.sh"
source "$ROOT/scripts/lib/servers/nodes.sh"
source "$ROOT/scripts/lib/servers/group.sh"
source "$ROOT/scripts/lib/servers/galera.sh"

select_server() {
    name=$1 kind=${1%[1-3]} dir=$SERVERS_DIR/$1 port='' password=''
    [[ ! -f $dir/created ]] || { port=$(<"$dir/port") && password=$(<"$dir/password"); }
}

is_listening() { (: <>"/dev/tcp/127.0.0.1/$port"); }

# each STEP NAME... runs one of the *_one steps below for each server, and fails if any step failed.
each() {
    local step=$1 name kind dir port password status=0
    shift
    for name in "$@"; do
        [[ " ${SERVERS[*]} ${NODES[*]} " == *" $name "* ]] ||
            fail "there is no server named '$name'; choose from: ${SERVERS[*]}" || return
    done
    [[ ! -e $SERVERS_DIR || -O $SERVERS_DIR ]] ||
        fail "$SERVERS_DIR belongs to another user; set SENDOFF_SERVERS_DIR" || return
    for name in "$@"; do
        select_server "$name"
        "$step" || status=1
    done
    return "$status"
}

url_variable() {
    if [[ $name == moto ]]; then echo SENDOFF_TEST_AWS; else echo "SENDOFF_TEST_${name^^}"; fi
}

# Whether the user has named a server that these scripts did not start.
is_given() {
    local variable
    variable=$(url_variable)
    [[ -n ${!variable:-} && ${!variable} != "$("${kind}_url")" ]]
}

install_one() {
    is_given || "${kind}_install" || fail "or set $(url_variable) to the URL of a running $name server"
}

create_one() {
    [[ ! -e $dir || -f $dir/password ]] ||
        fail "$dir was not made by this script; set SENDOFF_SERVERS_DIR to an empty directory" || return
    # Others may pass through the top directory, because PostgreSQL's user must.
    rm -rf "$dir" && (umask 066 && mkdir -p "$SERVERS_DIR") && mkdir -m 700 "$dir" || return
    password=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n') && echo "$password" >"$dir/password" &&
        port=$(free_port) && echo "$port" >"$dir/port" &&
        "${kind}_create" && touch "$dir/created"
}

launch_one() {
    if is_given; then
        say "using the $name server in $(url_variable)"
    elif ! is_running; then
        { [[ -f $dir/created ]] || create_one; } && "${kind}_launch"
    fi
}

await_ready() {
    local deadline=$((SECONDS + 120))
    until "${kind}_ready" >/dev/null 2>&1; do
        if ! is_running || ((SECONDS > deadline)); then
            fail "$name did not start. The end of $dir/log:"$'\n'"$(tail -n 20 "$dir/log")"
            return
        fi
        sleep 0.2
    done
    say "$name is on port $port"
}

await_one() { is_given || await_ready; }

kill_one() {
    local pid children
    pid=$(running_pid) || return 0
    # PostgreSQL's backends are processes, and a crash must end them too. Stopping the parent first keeps
    # it from starting more.
    kill -STOP "$pid"
    mapfile -t children < <(children_of "$pid")
    kill -KILL "$pid" "${children[@]}"
    wait_for_exit || fail "$name (process $pid) survived SIGKILL"
}

freeze_one() { kill -STOP "$(running_pid)"; }

shut_down_one() {
    local pid signal=TERM
    pid=$(running_pid) || return 0
    # On SIGTERM, PostgreSQL waits for its clients to leave.
    [[ $name != postgres ]] || signal=INT
    kill "-$signal" "$pid"
    wait_for_exit || kill_one
}

restart_one() {
    [[ -f $dir/created ]] || fail "$name was never started in $SERVERS_DIR; run: scripts/servers start $name" || return
    shut_down_one && "${kind}_launch" && await_ready
}

# Stops the primary, copies its files into $replicas, and starts it again.
copy_one() {
    [[ -f $dir/created ]] || fail "$name was never started in $SERVERS_DIR" || return
    shut_down_one && cp -a "$dir" "$replicas/" && rm "$replicas/$name/pid" && restart_one
}

follow_one() {
    local primary_port=$port
    port=$(free_port) && echo "$port" >"$dir/port" && "${kind}_follow"
}

remove_one() { [[ ! -f $dir/password ]] || { shut_down_one && rm -rf "$dir"; }; }

export_one() {
    if ! is_given && is_running; then echo "export $(url_variable)=$("${kind}_url")"; fi
}

# The commands of `scripts/servers`.

servers_start() {
    (($#)) || { tools_install && set -- "${SERVERS[@]}"; } || return
    have python3 || apt_install python3 || return
    each install_one "$@" && each launch_one "$@" && each await_one "$@"
}

# A node can only join nodes that are up, so they start one after another.
servers_cluster() {
    [[ " ${NODES[*]} " == *" ${1}1 "* ]] || fail "there is no cluster named '$1'; choose group or galera" || return
    servers_start "${1}1" && servers_start "${1}2" && servers_start "${1}3"
}

servers_stop() {
    each remove_one "${SERVERS[@]}" "${NODES[@]}" &&
        { [[ ! -d $SERVERS_DIR ]] || rmdir --ignore-fail-on-non-empty "$SERVERS_DIR"; }
}

servers_tools() { tools_install; }
servers_install() { tools_install && each install_one "${SERVERS[@]}"; }
servers_restart() { each restart_one "$1"; }
servers_kill() { each kill_one "$1"; }
servers_freeze() { each freeze_one "$1"; }

servers_replica() {
    local replicas=$SERVERS_DIR
    have "$1_follow" || fail "'$1' cannot have a replica; choose mysql or postgres" || return
    [[ ! -e $replicas/$1 ]] || fail "$replicas has a $1 already; set SENDOFF_SERVERS_DIR to another directory" || return
    (umask 066 && mkdir -p "$replicas") && SERVERS_DIR=$(realpath -m "$2") each copy_one "$1" && each follow_one "$1"
}

servers_env() {
    each export_one "${SERVERS[@]}" "${NODES[@]}" && echo 'export AWS_EC2_METADATA_DISABLED=true' &&
        printf 'export SENDOFF_TEST_TOOLS=%q\n' "$CACHE/promtool:$(validators_prefix)/bin"
}

# For scripts that use the prelude. Starts the named servers, or all of them, and exports their
# variables. They get a new directory, so that the end of the script stops no other servers.
# shellcheck disable=SC2120 # The names are optional.
start_temporary_servers() {
    local variables
    SERVERS_DIR=$(mktemp -d -t sendoff-XXXXXX)
    chmod 711 "$SERVERS_DIR"
    export SENDOFF_SERVERS_DIR=$SERVERS_DIR
    on_exit servers_stop
    scripts/servers start "$@"
    variables=$(servers_env)
    eval "$variables"
}
