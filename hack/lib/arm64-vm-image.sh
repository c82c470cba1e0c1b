# shellcheck shell=bash
# Builds the Arm virtual machine's kernel, initrd and disk image from Debian's packages.
# The packages are only extracted: their maintainer scripts would require a binfmt handler on the host.
# shellcheck source=packages.sh
source "${BASH_SOURCE[0]%/*}/packages.sh"
# shellcheck source=cni.sh
source "${BASH_SOURCE[0]%/*}/cni.sh"

# The name is the digest of this script, so that checkouts of different commits can share the cache.
arm64_vm_image_dir=$cache_dir/arm64-vm/$(compute_digest <"${BASH_SOURCE[0]}")

ensure_arm64_vm_image() {
  ensure_packages qemu-system-aarch64:qemu-system-arm mmdebstrap mke2fs:e2fsprogs depmod:kmod cpio \
    /usr/share/keyrings/debian-archive-keyring.gpg:debian-archive-keyring
  ensure_cached "$arm64_vm_image_dir" ready build_arm64_vm_image
}

extract_root_filesystem() {
  local mirror deb_file packages=('?essential' mawk linux-image-arm64 systemd-sysv dbus docker.io docker-cli crun
    containernetworking-plugins iptables iproute2 busybox-static procps socat libstdc++6)
  update_apt_index
  mirror=$(get_debian_mirror)
  # shellcheck disable=SC2016
  unshare --mount --pid --fork nice mmdebstrap --variant=extract --architectures=arm64 "${packages[@]/#/--include=}" \
    --extract-hook='cp -al "$1/var/cache/apt/archives" "$1/archives"' \
    trixie root "deb $mirror trixie main" &>build.log </dev/null || exit_with_error "mmdebstrap failed:"$'\n'"$(tail build.log)"
  # With the packages recorded as installed, dpkg checks the dependencies of dockline's package against them.
  mkdir -p root/var/lib/dpkg/info
  for deb_file in root/archives/*.deb; do
    dpkg-deb --field "$deb_file" Package Version Architecture Maintainer Provides Description
    printf 'Status: install ok installed\n\n'
    touch "root/var/lib/dpkg/info/$(dpkg-deb --field "$deb_file" Package).list"
  done >root/var/lib/dpkg/status
  rm -r root/archives
}

# The part of the maintainer scripts' work that systemd, Docker and the CNI plugins require.
configure_root_filesystem() {
  local program unit
  { cat root/usr/share/base-passwd/passwd.master && echo messagebus:*:100:100::/:/bin/false; } >root/etc/passwd
  { cat root/usr/share/base-passwd/group.master && echo docker:*:101:; } >root/etc/group
  rmdir root/var/run
  ln -s /run root/var/run
  ln -s mawk root/usr/bin/awk
  for program in ip{,6}tables; do ln -s "$program-nft" "root/usr/sbin/$program"; done
  depmod --basedir root "$kernel_version"
  printf '%032d\n' 1 >root/etc/machine-id
  echo node >root/etc/hostname
  echo '127.0.0.1 localhost node' >root/etc/hosts
  echo 'nameserver 127.0.0.1' >root/etc/resolv.conf
  echo 'DOCKER_OPTS="--bridge=none --iptables=false --ip6tables=false"' >root/etc/default/docker
  mkdir -p root/etc/{docker,cni/net.d} root/opt/cni root/mnt
  # Debian's runc is too old for user namespaces.
  echo '{"runtimes": {"crun": {"path": "/usr/bin/crun"}}}' >root/etc/docker/daemon.json
  ln -s "$cni_plugin_dir" root/opt/cni/bin
  print_bridge_network_config 1.0.0 lab cni0 false >root/etc/cni/net.d/10-lab.conflist
  for unit in ldconfig systemd-{udevd,udev-trigger,hwdb-update,journal-catalog-update}; do
    ln -s /dev/null "root/etc/systemd/system/$unit.service"
  done
  # Emulation exceeds the default timeouts.
  printf '[Manager]\nDefaultTimeoutStartSec=30min\nDefaultTimeoutStopSec=10min\n' >root/etc/systemd/system.conf
  # 10.0.2.15 is the guest's address in QEMU's user-mode network. The host connects to the shell on port 2222.
  cat >root/etc/systemd/system/shell.service <<UNIT
[Unit]
Wants=dbus.service
[Service]
ExecStartPre=modprobe -a virtio_net 9pnet_virtio
ExecStartPre=ip address add 10.0.2.15/24 dev eth0
ExecStartPre=ip link set eth0 up
ExecStart=socat TCP-LISTEN:2222,fork EXEC:bash,nofork
UNIT
}

# The initrd loads the drivers of the root filesystem, and mounts it.
build_initrd() {
  local module_file
  install -D root/usr/bin/busybox initrd-root/busybox
  mkdir initrd-root/{dev,root}
  {
    echo '#!/busybox sh'
    while read -r module_file; do
      cp "$module_file" initrd-root/
      echo "/busybox insmod /${module_file##*/}"
    done < <(modprobe -d "$PWD/root" -S "$kernel_version" --show-depends -a virtio_pci virtio_blk crc32c_generic ext4 |
      awk '$1 == "insmod" && !seen[$2]++ { print $2 }')
    echo '/busybox mount -t devtmpfs dev /dev && /busybox mount -t ext4 /dev/vda /root && exec /busybox switch_root /root /sbin/init'
  } | install /dev/stdin initrd-root/init
  (cd initrd-root && find . | cpio --quiet -o -H newc) >initrd
  rm -r initrd-root
}

build_arm64_vm_image() {
  local kernel_version
  log_info "building the Arm virtual machine's image, which takes a few minutes"
  umask 022
  extract_root_filesystem
  kernel_version=$(ls root/usr/lib/modules)
  configure_root_filesystem
  build_initrd
  cp "root/boot/vmlinuz-$kernel_version" kernel
  mke2fs -qF -t ext4 -d root disk 8G >/dev/null
  rm -rf --one-file-system root
}
