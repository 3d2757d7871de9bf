# shellcheck shell=bash disable=SC2034
# Fetches from Debian what cannot be installed: other kernels, other architectures' libraries, and
# sources. It uses the mirror that apt uses, and leaves apt's own state alone. Source lib.sh first.

readonly DOWNLOADS=$PWD/build-downloads

debian_mirror() {
    local mirror
    # shellcheck disable=SC2016 # apt expands it
    mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI) $(RELEASE)' |
        awk '$2 ~ /^[a-z]+$/ && $1 ~ /debian\/?$/ && !seen++ { print $1 }')
    [[ -n $mirror ]] || die "apt's sources name no Debian mirror"
    printf '%s\n' "$mirror"
}

# with_archive SUITE ARCHITECTURE COMMAND...
# Runs the command in an empty folder, with apt seeing only that part of the archive. The
# architecture may be `source`.
with_archive() (
    local suite=$1 architecture=$2 type=deb mirror state
    shift 2
    [[ $architecture != source ]] || type=deb-src architecture=amd64
    mirror=$(debian_mirror)
    state=$(mktemp -d)
    trap 'rm -rf "$state"' EXIT
    mkdir -p "$state"/{lists/partial,no-sources,files}
    touch "$state/status"
    printf '%s [signed-by=%s] %s %s main\n' $type \
        /usr/share/keyrings/debian-archive-keyring.gpg "$mirror" "$suite" >"$state/sources.list"
    cat >"$state/apt.conf" <<END
APT::Architecture "$architecture";
APT::Architectures "$architecture";
APT::Sandbox::User "$(id -un)";
Acquire::Languages "none";
Acquire::Retries "3";
Dir::Cache "$state";
Dir::Etc::SourceList "$state/sources.list";
Dir::Etc::SourceParts "$state/no-sources";
Dir::State::Lists "$state/lists";
Dir::State::Status "$state/status";
END
    export APT_CONFIG=$state/apt.conf
    quietly apt-get update --error-on=any
    cd "$state/files" || exit
    "$@"
)

# once FOLDER COMMAND...
# Fills the folder by a command, which gets an empty one as its last argument, unless that was done.
once() {
    local folder=$1
    shift
    [[ ! -d $folder ]] || return 0
    rm -rf "$folder.part"
    mkdir -p "$folder.part"
    "$@" "$folder.part"
    mv "$folder.part" "$folder"
}

# unpack_packages PACKAGE... FOLDER
unpack_packages() {
    local package
    quietly apt-get download "${@:1:$#-1}"
    for package in ./*.deb; do
        dpkg-deb --extract "$package" "${!#}"
    done
}
