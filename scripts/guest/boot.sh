# shellcheck shell=bash
# Runs test programs under an emulated Debian kernel, with loopback as its only network. Source
# lib.sh and downloads.sh first.

readonly GUEST_PATIENCE=600 # seconds for one boot; only turns a hang into a failure

# fetch_kernel VERSION FOLDER
fetch_kernel() {
    local package
    package=$(apt-cache pkgnames "linux-image-$1" | grep -E -- "-$1[.+-].*cloud-[a-z0-9]+$" |
        sort -V | tail -n 1) || die "that suite has no Linux $1"
    # Debian has moved the kernel itself out of the later image packages.
    package=$(apt-cache pkgnames "${package/image/binary}" | grep -Fx "${package/image/binary}" ||
        echo "$package")
    say "Fetching $package"
    unpack_packages "$package" files
    cp files/boot/vmlinuz-* "$2/vmlinuz"
}

# make_guest FOLDER ARCHITECTURE SUITE_OR_PATTERN LIBRARY...
# Packs tests of a build folder into FOLDER/initramfs. Each program and library has the same path in
# the guest as here.
make_guest() {
    local folder=$1 root=$1/guest busybox=$DOWNLOADS/busybox-$2 file
    once "$busybox" with_archive bookworm "$2" unpack_packages busybox-static
    rm -rf "$root"
    mkdir -p "$root"/{bin,dev,proc,sys,tmp,etc}
    guest_commands "$folder" "$3" >"$root/commands"
    while read -r file; do
        install -D "$file" "$root$file"
    done < <(cut -f 2 "$root/commands" && printf '%s\n' "${@:4}")
    install "$busybox/bin/busybox" "$root/bin"
    install scripts/guest/init "$root"
    echo '127.0.0.1 localhost' >"$root/etc/hosts"
    (cd "$root" && find . | cpio --create --format newc --quiet) >"$folder/initramfs"
    rm -r "$root"
}

# guest_commands FOLDER SUITE_OR_PATTERN
guest_commands() {
    meson introspect --tests "$1" | python3 scripts/guest/commands.py "$2"
}

# boot_guest FOLDER ARCHITECTURE VMLINUZ
# The guest's clock counts its instructions and leaps over its sleeps. So its tests see the same
# machine, of modest speed, however slow or busy this one is.
boot_guest() {
    local machine console line start=$SECONDS
    case $2 in
    amd64) machine=(qemu-system-x86_64) console=ttyS0 ;;
    arm64) machine=(qemu-system-aarch64 -machine virt -cpu cortex-a72) console=ttyAMA0 ;;
    esac
    timeout --foreground $GUEST_PATIENCE "${machine[@]}" -accel tcg -icount shift=1,sleep=off \
        -m 3G -nodefaults -nic none -display none -serial stdio -no-reboot \
        -kernel "$3" -initrd "$1/initramfs" \
        -append "console=$console quiet panic=-1 oops=panic mitigations=off" </dev/null |
        tee "$1/guest.log" |
        while IFS= read -r line; do
            printf '%4d s  %s\n' $((SECONDS - start)) "$line"
        done
    grep -q '^Every program passed' "$1/guest.log"
}

# fetched_kernel ARCHITECTURE SUITE/VERSION
# Prints the path of the newest cloud kernel of that version in that suite.
fetched_kernel() {
    [[ $2 =~ ^[a-z-]+/[0-9.]+$ ]] || die "'$2' is not SUITE/VERSION, such as trixie/6.12"
    once "$DOWNLOADS/linux-$1/$2" with_archive "${2%/*}" "$1" fetch_kernel "${2#*/}"
    printf '%s\n' "$DOWNLOADS/linux-$1/$2/vmlinuz"
}
