# Messages and small helpers that the other files here rely on.

ROOT=$(CDPATH='' cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
# Programs that do not come from Debian's packages are installed here.
CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/sendoff
# Debian keeps mariadbd and pgbouncer in this directory, which is only on root's PATH.
PATH=$PATH:/usr/sbin

say() { echo "${0##*/}: $*" >&2; }
fail() { say "$@"; return 1; }
have() { command -v "$1" >/dev/null; }

# Runs a command, and shows its output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1) || fail "this failed: $*"$'\n'"$output"
}
