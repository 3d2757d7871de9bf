# shellcheck shell=bash disable=SC2034
# Sourced by every script here. Stops at the first error and works from the top of the checkout.

set -euo pipefail
shopt -s inherit_errexit
cd "$(dirname "${BASH_SOURCE[0]}")/.."

readonly BUILD_PACKAGES=(gcc libc6-dev meson ninja-build pkgconf liburing-dev)
readonly TEST_PACKAGES=(
    libcmocka-dev python3 curl wrk redis-server redis-tools
    libcurl4-openssl-dev libhiredis-dev libhttp-parser-dev
    libssl-dev openssl tzdata g++
)
readonly RECIPE_PACKAGES=(libpq-dev libsystemd-dev libnghttp2-dev libwslay-dev)
# Other projects' programs and libraries, which only tests/interop needs.
readonly INTEROP_PACKAGES=(
    "${RECIPE_PACKAGES[@]}"
    gnutls-bin haproxy nginx systemd postgresql python3-redis
    nghttp2-client python3-websockets
)
readonly BENCH_PACKAGES=(libuv1-dev libev-dev libevent-dev)

readonly STRICT_WARNINGS=(
    -Wall -Wextra -Wconversion -Wshadow -Wundef -Wvla -Wformat=2 -Wpointer-arith
    -Wstrict-prototypes -Wmissing-prototypes -Wold-style-definition -Wimplicit-fallthrough
)

say() {
    printf '%s\n' "$*" >&2
}

die() {
    say "${0##*/}: $*"
    exit 1
}

# need PACKAGE...
# Installs those of the Debian packages that are missing. Without apt it can only name them, and
# stops; GYRE_NO_INSTALL=1 says that they are there. GYRE_LIST_PACKAGES=1 prints them and ends the
# script, which therefore names all its packages at once, before it does anything.
need() {
    if [[ -n ${GYRE_LIST_PACKAGES:-} ]]; then
        printf '%s\n' "$@"
        exit
    fi
    [[ -z ${GYRE_NO_INSTALL:-} ]] || return 0
    if ! command -v apt-get >/dev/null; then
        die "install your system's equivalents of these Debian packages," \
            "then run this again with GYRE_NO_INSTALL=1: $*"
    fi
    local package missing=()
    for package; do
        if [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) != installed* ]]; then
            missing+=("$package")
        fi
    done
    ((${#missing[@]} > 0)) || return 0

    say "Installing with apt: ${missing[*]}"
    if ((EUID == 0)); then
        apt_install "${missing[@]}"
    elif command -v sudo >/dev/null; then
        sudo bash -euc "$(declare -f apt_install); apt_install \"\$@\"" sudo "${missing[@]}"
    else
        die "there is no sudo, so install them as root and run this again"
    fi
}

# Debian starts a server as it installs it, unless policy-rc.d forbids that. The tests start their
# own, so it is forbidden for as long as apt runs. A policy that is already there is left alone.
apt_install() (
    local policy=/usr/sbin/policy-rc.d
    if [[ ! -e $policy ]]; then
        trap 'rm -f /usr/sbin/policy-rc.d' EXIT
        printf '#!/bin/sh\nexit 101\n' >"$policy"
        chmod +x "$policy"
    fi
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends \
        -o DPkg::Lock::Timeout=300 "$@" >/dev/null
)

# quietly COMMAND...
# Shows the command's output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1) || {
        say "$(grep -vE '^\[[0-9]+/[0-9]+\] ' <<<"$output")" # without ninja's progress
        die "failed: $*"
    }
}

# configure FOLDER [MESON_OPTION...]
# Configures again if the options or Debian's packages have changed, so that a new package is found.
configure() {
    local folder=$1 stamp=$1/configured-with packages=/var/lib/dpkg/status again=()
    local options=$1/meson-private/cmd_line.txt # which `meson configure` also changes
    shift
    if [[ -e $packages && $stamp -nt $packages && $(<"$stamp") == "$* $(<"$options")" ]]; then
        return
    fi
    [[ ! -e $folder/build.ninja ]] || again=(--reconfigure)
    quietly meson setup "${again[@]}" "$folder" "$@"
    # Meson never looks again for a header that it once missed. Only a wipe makes it forget.
    if grep -qE '^(Has|Check usable) header .* NO \(cached\)' "$folder/meson-logs/meson-log.txt"; then
        quietly meson setup --wipe "$folder" "$@"
    fi
    echo "$* $(<"$options")" >"$stamp"
}

# build FOLDER [TARGET...]
# Builds everything, or the targets named by their paths within the folder.
build() {
    say "Building in $1"
    quietly ninja -C "$@"
}

# build_tests FOLDER PATTERN...
# Builds what the tests with those names need, and fails if a pattern matches none.
build_tests() {
    local targets
    quietly ninja -C "$1" build.ninja # so that a new test is known
    targets=$(python3 scripts/pick_tests.py targets "$@")
    # shellcheck disable=SC2086 # one word a target
    [[ -z $targets ]] || build "$1" $targets
}

# Builds just the two libraries, unoptimised, for the checks that read their symbols.
build_for_symbols() {
    configure build-symbols --buildtype plain --auto-features disabled -Dtls=enabled
    build build-symbols
}

# run_tests FOLDER [MESON_TEST_ARGUMENT...]
# Runs tests that have been built. The last line counts the cases.
run_tests() {
    local folder=$1 log=$1/meson-logs/testlog.json status=0
    shift
    rm -f "$log"
    meson test -C "$folder" --no-rebuild --print-errorlogs "$@" || status=$?
    [[ -s $log ]] || die "no test ran"
    python3 scripts/count_cases.py ${GYRE_NO_SKIPS:+--no-skips} "$log" && return "$status"
}

# need_commit COMMIT
need_commit() {
    git cat-file -e "$1^{commit}" 2>/dev/null || die "this needs the history: git fetch --unshallow"
}

# project_files PATTERN...
# Lists the project's files that match, committed yet or not.
project_files() {
    git ls-files --cached --others --exclude-standard -- "$@"
}

# declared_functions HEADER_PATTERN...
declared_functions() {
    project_files "$@" | xargs cat | tr '\n' ' ' |
        grep -oP 'GYRE_API [^;(#]*?\b\Kgyre_\w+(?=\()' | sort
}
