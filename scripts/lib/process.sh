# Starts background processes, and finds them again. The functions that take no argument work on the
# process whose `pid` and `log` files are in $dir.

# Prints a live process's start time, which distinguishes it from a later process with the same id.
started_at() {
    awk '{ sub(/.*\) /, "") } $1 != "Z" { print $20; found = 1 } END { exit !found }' \
        "/proc/$1/stat" 2>/dev/null
}

# Runs a command in the background. A session of its own keeps Ctrl-C from reaching the server.
detach() (
    setsid "$@" </dev/null >>"$dir/log" 2>&1 &
    echo "$! $(started_at $!)" >"$dir/pid"
)

running_pid() {
    local pid started
    [[ -f $dir/pid ]] && read -r pid started <"$dir/pid" &&
        [[ -n $started && $(started_at "$pid") == "$started" ]] && echo "$pid"
}

is_running() { running_pid >/dev/null; }

wait_for_exit() {
    local deadline=$((SECONDS + 60))
    while is_running; do
        ((SECONDS < deadline)) || return 1
        sleep 0.1
    done
}

children_of() { grep -ls "^PPid:[[:space:]]*$1\$" /proc/[0-9]*/status | cut -d/ -f3; }

# The port is below the range for outgoing connections, so that none of them takes it during a restart.
free_port() {
    python3 - <<'PYTHON'
import random, socket
for port in random.sample(range(20000, 32000), 100):
    try:
        socket.socket().bind(("127.0.0.1", port))
    except OSError:
        continue
    print(port)
    break
else:
    raise SystemExit("no free port between 20000 and 32000")
PYTHON
}
