# Sourced by the other scripts: `need PROGRAM PACKAGE…` for each program, then `install_missing`.
missing=()

need() {
    PATH="$PATH:/usr/sbin" command -v "$1" >/dev/null || missing+=("${@:2}")
}

# Debian keeps the server's programs off the PATH.
need_postgres() {
    compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null || need initdb postgresql
}

install_missing() {
    [ ${#missing[@]} -gt 0 ] || return 0
    if ! command -v apt-get >/dev/null; then
        echo "Install your system's equivalent of these Debian packages, then run this again: ${missing[*]}" >&2
        exit 1
    fi
    echo "Installing: ${missing[*]}"
    local root=(env DEBIAN_FRONTEND=noninteractive)
    [ "$(id -u)" = 0 ] || root=(sudo "${root[@]}")
    "${root[@]}" apt-get update -qq
    "${root[@]}" apt-get install -y -qq --no-install-recommends ca-certificates "${missing[@]}"
}
