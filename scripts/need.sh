# shellcheck shell=bash
# Installs what is missing: system programs, where the system is Debian or a relative of it, and pinned packages.

install_package() {
    if ! command -v apt-get >/dev/null; then
        echo "Please install $1, and run this again." >&2
        exit 2
    fi
    local as_root=()
    [[ $EUID == 0 ]] || as_root=(sudo)
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" apt-get install -qq -y --no-install-recommends "$1"
}

# need PROGRAM PACKAGE
need() {
    command -v "$1" >/dev/null || install_package "$2"
}

# Each install below is skipped while its list of pinned versions is unchanged.

# python_environment FOLDER REQUIREMENTS
python_environment() {
    ! cmp -s "$2" "$1/.installed" || return 0
    need python3 python3
    python3 -c 'import ensurepip' 2>/dev/null || install_package python3-venv
    python3 -m venv --clear "$1"
    "$1/bin/pip" install --quiet --disable-pip-version-check -r "$2"
    cp "$2" "$1/.installed"
}

# node_modules PACKAGE
node_modules() {
    need_node_22
    ! cmp -s "$1/package-lock.json" "$1/node_modules/.installed" || return 0
    npm ci --prefix "$1" --ignore-scripts --no-audit --no-fund
    cp "$1/package-lock.json" "$1/node_modules/.installed"
}

has_node() {
    printf '%s\n' "v$1" "$(node --version 2>/dev/null)" | sort --check=quiet --version-sort
}

# The MCP conformance suite and the AI SDK need Node.js 22. The rest needs 20.19, and Debian 12 has 18.
need_node_22() {
    local folder=$PWD/tests/components/.node
    if [[ -x $folder/bin/node ]]; then
        true
    elif has_node 22; then
        mkdir -p "$folder/bin"
        ln -sf "$(command -v node)" "$folder/bin/node"
    elif command -v micromamba >/dev/null; then
        micromamba create -q -y -p "$folder" -c conda-forge nodejs=22.22.3
    else
        echo "Please install Node.js 22 or later, or micromamba, and run this again." >&2
        exit 2
    fi
    has_node 20.19 || PATH=$folder/bin:$PATH
    need npm npm
}
