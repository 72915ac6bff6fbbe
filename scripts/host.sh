# Sourced by the scripts that may have to install something on the host.

fail() {
    printf '%s\n' "$*" >&2
    exit 1
}

is_debian() {
    grep -Eqs '^ID(_LIKE)?=.*(debian|ubuntu)' /etc/os-release
}

as_root() {
    if [ "$(id -u)" = 0 ]; then
        "$@"
    elif command -v sudo >/dev/null; then
        sudo "$@"
    else
        fail "There is no sudo here. Run this as root, then try again: $*"
    fi
}

apt_install() {
    echo "Installing $* with apt." >&2
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y "$@"
}

# Prints the first conda-compatible installer on PATH. Returns 1 if there is none.
find_conda() {
    command -v micromamba || command -v mamba || command -v conda
}

# Installs the conda-forge package $2 into the directory $1, which is relative to the working directory.
conda_install() {
    rm -rf "$1" # an interrupted install leaves a prefix that the installer rejects
    "$(find_conda)" create --quiet --yes --prefix "$PWD/$1" --override-channels --channel conda-forge "$2"
}
