# Installs packages from Debian, conda-forge, PyPI and npm.

can_use_apt() { ((EUID == 0)) && have apt-get; }

apt_install() {
    if ! can_use_apt; then
        fail "a package is missing. On Debian or Ubuntu, run: sudo apt-get install $*"
        return
    fi
    say "installing $*"
    quietly apt-get update &&
        quietly env DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends "$@"
}

# conda_install PREFIX PROGRAM PACKAGE... does nothing if PREFIX has PROGRAM already.
conda_install() {
    local prefix=$1 program=$2
    shift 2
    [[ ! -x $prefix/bin/$program ]] || return 0
    if ! have micromamba; then
        fail "$* must come from conda-forge. Install micromamba, or with conda run:" \
            "conda create -p $prefix --override-channels -c conda-forge $*"
        return
    fi
    say "installing $* into $prefix"
    quietly micromamba create -y -p "$prefix" --override-channels -c conda-forge "$@" ||
        { rm -rf "$prefix"; return 1; }
}

# pip_install PREFIX ARGUMENT... creates a virtual environment, or replaces it.
pip_install() {
    local prefix=$1
    shift
    python3 -c 'import ensurepip' 2>/dev/null || apt_install python3-venv || return
    say "installing $* into $prefix"
    quietly python3 -m venv --clear "$prefix" && quietly "$prefix/bin/pip" install --no-compile "$@"
}

# Installs a directory's locked packages, unless they are up to date.
npm_install() {
    [[ $1/node_modules/.package-lock.json -nt $1/package-lock.json ]] ||
        quietly env -C "$1" npm ci --ignore-scripts --no-audit --no-fund
}

# deb_unpack PROGRAM PACKAGE... copies a program into the cache, from the first of the packages that
# exists. Installing the package would start a service.
deb_unpack() (
    program=$1
    shift
    have apt-get || fail "$program is missing. Put it on the PATH" || return
    say "unpacking $program into $CACHE/$program"
    ((EUID != 0)) || quietly apt-get update || return
    for package in "$@"; do
        ! apt-cache show "$package" >/dev/null 2>&1 || break
    done
    scratch=$(mktemp -d) && cd "$scratch" || return
    trap 'rm -rf "$scratch"' EXIT
    quietly apt-get download "$package" && dpkg-deb --extract ./*.deb . &&
        install -D usr/*bin/"$program" "$CACHE/$program/$program"
)

# cache_prefix NAME PACKAGE... prints a directory whose name changes with the list of packages.
cache_prefix() { echo "$CACHE/$1-$(echo "${*:2}" | cksum | cut -d' ' -f1)"; }
