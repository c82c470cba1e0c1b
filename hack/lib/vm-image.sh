# shellcheck shell=bash
# Builds the virtual machine's kernel and disk image from Debian's packages.
# shellcheck source=packages.sh
source "${BASH_SOURCE[0]%/*}/packages.sh"

# The name is the digest of this script, so that checkouts of different commits can share the cache.
vm_image_dir=$cache_dir/vm/$(compute_digest <"${BASH_SOURCE[0]}")

ensure_vm_image() {
  [[ $(uname -m) == x86_64 ]] ||
    exit_with_error "the host's architecture is $(uname -m), expected x86_64: the virtual machine runs the host's binaries"
  ensure_packages qemu-system-x86_64:qemu-system-x86 mmdebstrap mke2fs:e2fsprogs \
    /usr/share/keyrings/debian-archive-keyring.gpg:debian-archive-keyring
  ensure_cached "$vm_image_dir" ready build_vm_image
}

build_vm_image() {
  local mirror packages=(linux-image-amd64 initramfs-tools zstd systemd-sysv dbus apparmor docker.io docker-cli crun
    containernetworking-plugins iptables iproute2 conntrack busybox procps curl jq socat openssl hostname ca-certificates
    catatonit unzip dmsetup sudo rpm)
  log_info "building the virtual machine's image, which takes a few minutes"
  update_apt_index
  mirror=$(get_debian_mirror)
  # shellcheck disable=SC2016
  unshare --mount --pid --fork nice mmdebstrap --variant=minbase --include="${packages[*]}" \
    --dpkgopt=force-unsafe-io --essential-hook='mkdir -p "$1/etc/initramfs-tools/conf.d"' \
    --essential-hook='echo MODULES=list >"$1/etc/initramfs-tools/conf.d/small"' \
    --essential-hook='printf "virtio_pci\nvirtio_blk\next4\n" >"$1/etc/initramfs-tools/modules"' \
    trixie root "deb $mirror trixie main" &>build.log </dev/null || exit_with_error "mmdebstrap failed:"$'\n'"$(tail build.log)"

  cat >root/etc/systemd/system/job.service <<UNIT
[Unit]
SuccessAction=poweroff-force
FailureAction=poweroff-force
Wants=dbus.service
[Service]
ExecStartPre=mount --mkdir -t 9p job /run/job
ExecStart=bash /run/job/script
StandardOutput=journal+console
UNIT
  echo node >root/etc/hostname
  rm -f root/etc/systemd/system/{multi-user,timers}.target.wants/*
  # Debian's AppArmor profiles for other programs are slow to load, and Docker generates its own.
  find root/etc/apparmor.d -maxdepth 1 -type f ! -name runc ! -name crun -delete
  cp root/boot/vmlinuz-* kernel
  cp root/boot/initrd.img-* initrd
  mke2fs -qF -t ext4 -d root disk 16G >/dev/null
  rm -rf --one-file-system root
}
