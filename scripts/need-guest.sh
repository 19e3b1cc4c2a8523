# shellcheck shell=bash
# Fetches the parts of the virtual machine of scripts/test-lsm into $guest. Source it from the
# project's root, after need.sh.

need cc build-essential
need clang clang
need cpio cpio
need perl perl-base
need systemctl systemd
[[ -x /usr/sbin/useradd ]] || install_package passwd
[[ -x /sbin/mke2fs ]] || install_package e2fsprogs

guest=$PWD/tests/components/.guest

# unpack FOLDER PACKAGE...
unpack() (
    mkdir -p "$1" && cd "$1" && shift
    apt-get download -qq "$@"
    for package in ./*.deb; do
        dpkg-deb --extract "$package" .
        rm "$package"
    done
)

# Debian 12 has two kernels, and the usual one is too old.
kernel_package() {
    local name
    for name in linux-image-6.12-cloud-amd64 linux-image-cloud-amd64; do
        apt-cache depends "$name" 2>/dev/null | awk '/Depends: linux-image/ { print $2; found = 1 } END { exit !found }' && return
    done
}

if ! cmp -s scripts/need-guest.sh "$guest/.installed"; then
    if ! command -v apt-get >/dev/null || [[ $(uname -m) != x86_64 ]]; then
        echo "The eBPF LSM's tests need Debian on x86-64." >&2
        exit 2
    fi
    rm -rf "$guest"
    # With lists of its own, apt needs no root.
    mkdir -p "$guest/apt/partial"
    printf '%s "%s";\n' Dir::State::Lists "$guest/apt" Dir::Cache "$guest/apt" APT::Sandbox::User "$(id -un)" >"$guest/apt.conf"
    export APT_CONFIG=$guest/apt.conf
    apt-get update -qq
    unpack "$guest/kernel" "$(kernel_package)"
    mv "$guest"/kernel/boot/vmlinuz-* "$guest/vmlinuz"
    for module in loop overlay; do
        mv "$(find "$guest/kernel" -name $module.ko.xz)" "$guest"
    done
    rm -r "$guest/kernel"
    unpack "$guest/programs" busybox-static sudo
    # Installing QEMU can make apt remove another version of its tools, so it is only unpacked.
    if ! command -v qemu-system-x86_64 >/dev/null; then
        mapfile -t packages < <(apt-get install --simulate --no-install-recommends qemu-system-x86 | awk '/^Inst/ { print $2 }')
        unpack "$guest/qemu" "${packages[@]}"
    fi
    unset APT_CONFIG
    rm -r "$guest/apt" "$guest/apt.conf"
    cp scripts/need-guest.sh "$guest/.installed"
fi
