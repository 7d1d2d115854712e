# shellcheck shell=bash
# Sourced by the other scripts: moves to the repository's root, and defines the install functions.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Debian and Ubuntu packages, by what needs them. Python's are in requirements*.txt.
packages() {
    case $1 in
    build) # without dpkg-dev, Meson installs where neither pkg-config nor the loader looks
        echo pkg-config libopenblas-dev liblapacke-dev libjansson-dev zlib1g-dev libdeflate-dev \
            libarchive-dev libfast-float-dev libutf8proc-dev dpkg-dev python3-venv
        ;;
    compiler)
        echo gcc-16 g++-16
        ;;
    wheel)
        echo python3-dev
        ;;
    test) # the last three are loaded into host programs, beside purelin
        echo git libcmocka-dev locales groff-base python3-dev xz-utils zstd libopenmpi-dev \
            openmpi-bin libopenblas0-openmp libopenblas0-serial libomp-22-dev
        ;;
    lint)
        echo clang-22 clang-format-22 clang-tidy-22 shellcheck
        ;;
    sanitize)
        echo clang-22 libclang-rt-22-dev
        ;;
    esac
}

# install_packages GROUP...: installs those of the groups' packages that are missing.
install_packages() {
    local group package required=() missing=() as_root=()
    for group; do
        for package in $(packages "$group"); do required+=("$package"); done
    done
    if ! command -v apt-get >/dev/null; then
        echo "This is not Debian or Ubuntu. If a step below fails, install your system's" \
            "counterparts of: ${required[*]}" >&2
        return
    fi
    for package in "${required[@]}"; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    echo "Installing ${missing[*]}" >&2
    if ((EUID != 0)); then
        command -v sudo >/dev/null || {
            echo "There is no sudo. Run as root: apt-get install ${missing[*]}" >&2
            return 1
        }
        as_root=(sudo)
    fi
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# The Python environment, with Meson and Ninja. VENV names one of your own, which is left as it is.
venv=$(realpath -ms "${VENV:-.venv}")
export PATH="$venv/bin:$PATH"

# install_python_packages FILE: installs the latest releases of what scripts/FILE lists, unless that
# list is already installed.
install_python_packages() {
    [[ -z ${VENV:-} ]] || return 0
    cmp -s "scripts/$1" "$venv/$1" && return
    [[ -x $venv/bin/pip ]] || python3 -m venv "$venv"
    "$venv/bin/pip" install -q --disable-pip-version-check --upgrade -r "scripts/$1"
    cp "scripts/$1" "$venv"
}

# Chooses gcc-16 where the default compiler is older. Meson rejects any that is still too old.
select_compiler() {
    local version
    version=$(cc -dumpversion 2>/dev/null) || version=0
    [[ -z ${CC:-} ]] && ((${version%%.*} < 16)) || return 0
    if ! command -v gcc-16 >/dev/null && apt-cache show gcc-16 &>/dev/null; then
        install_packages compiler
    fi
    if command -v gcc-16 >/dev/null; then
        export CC=gcc-16 CXX=g++-16
    fi
}

# install_tools GROUP...: installs the packages of these groups, Meson, Ninja and a compiler.
install_tools() {
    install_packages "$@"
    install_python_packages requirements-build.txt
    select_compiler
}

# configure DIRECTORY [MESON OPTION...]
configure() {
    if [[ ! -f $1/build.ninja ]]; then
        meson setup "$@"
    elif (($# > 1)); then
        meson setup --reconfigure "$@" >/dev/null
    fi
}

# configure_sanitizers DIRECTORY SANITIZERS [C FLAG...]: a build with Clang. The checks keep
# `omp simd` loops from being vectorised, which Clang would report.
configure_sanitizers() {
    CC=clang-22 CXX=clang++-22 configure "$1" -Dwerror=true -Dtests=enabled -Db_sanitize="$2" \
        -Db_lundef=false -Doptimization=1 -Ddebug=true -Dc_args="-Wno-pass-failed ${*:3}"
}

# ASan and UBSan, with the counters that guide libFuzzer.
configure_fuzzing() {
    configure_sanitizers build-sanitize address,undefined -fsanitize=fuzzer-no-link
}
