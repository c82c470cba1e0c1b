# shellcheck shell=bash
# Cross builds for arm64. The Arm JVM runs under QEMU's user-mode emulation, which needs no binfmt handler.
# shellcheck source=tree.sh
source "${BASH_SOURCE[0]%/*}/tree.sh"

arm64_sysroot=$cache_dir/arm64-build/sysroot

# The libraries that a Java runtime links against. dpkg-shlibdeps reads their packages' versions from DEBIAN/symbols.
download_arm64_sysroot() {
  local deb_file
  download_debian_packages trixie 'libc6 libgcc-s1 libstdc++6 zlib1g' arm64
  mkdir DEBIAN
  for deb_file in work/*.deb; do
    dpkg-deb --extract "$deb_file" .
    dpkg-deb --info "$deb_file" symbols >>DEBIAN/symbols
  done
  ln -s usr/lib lib
  rm -rf work
}

# Retains only what jlink and the component list read.
download_arm64_jdk() {
  local deb_file
  log_info "downloading Debian's JDK 25 for arm64"
  download_debian_packages trixie 'openjdk-25-jdk-headless openjdk-25-jre-headless' arm64
  for deb_file in work/*.deb; do dpkg-deb --extract "$deb_file" work/root; done
  mv work/root/usr/lib/jvm/java-25-openjdk-arm64/{jmods,release} .
  rm -rf work
}

# Makes assemble_distribution build target/dockline-arm64. target/dockline must exist, for the training run.
select_arm64_target() {
  if [[ ${ARM64_JAVA_HOME:-} ]]; then
    target_jdk=$(readlink -m "$ARM64_JAVA_HOME")
    { is_jdk_25 "$target_jdk" && grep -qs '^OS_ARCH="aarch64"' "$target_jdk/release"; } ||
      exit_with_error "ARM64_JAVA_HOME: $target_jdk/release does not exist, or does not describe a JDK 25 for aarch64"
  else
    target_jdk=$cache_dir/arm64-build/jdk
    ensure_cached "$target_jdk" trixie download_arm64_jdk
  fi
  ensure_packages qemu-aarch64:qemu-user
  ensure_cached "$arm64_sysroot" trixie download_arm64_sysroot
  distribution_dir=$repo_root/target/dockline-arm64 target_machine=aarch64
  # The default CPU model has pointer authentication and SVE, which are slow to emulate.
  emulator=(qemu-aarch64 -cpu cortex-a72 -L "$arm64_sysroot")
}
