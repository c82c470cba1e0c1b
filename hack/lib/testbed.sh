# shellcheck shell=bash
# The setup that the two testbeds, hack/node and hack/vm, share.
# shellcheck source=images.sh
source "${BASH_SOURCE[0]%/*}/images.sh"
# shellcheck source=cni.sh
source "${BASH_SOURCE[0]%/*}/cni.sh"
# shellcheck source=engine.sh
source "${BASH_SOURCE[0]%/*}/engine.sh"

export NODE_IP=10.87.0.2

# The default route uses a veth pair with both ends inside the node, so no other host is reachable.
configure_network() {
  hostname node
  ip -batch - <<IP
link set lo up
link add eth0 type veth peer name uplink
addr add $NODE_IP/24 dev eth0
link set uplink up
link set eth0 up
route add default dev eth0
IP
  # A new network namespace inherits ip_forward. dockerd sets the FORWARD policy to DROP only if the value is 0.
  [[ ${DOCKER_NETWORK:-} != default ]] || echo 0 >/proc/sys/net/ipv4/ip_forward
  unset {http,https,all}_proxy {HTTP,HTTPS,ALL}_PROXY DOCKER_HOST
  printf '127.0.0.1 localhost %s\n::1 localhost\n%s node\n' "${registry_hosts[*]}" "$NODE_IP" >/etc/hosts
  echo 'nameserver 127.0.0.1' >/etc/resolv.conf
  mkdir -p /etc/cni/net.d /opt/cni
  ln -s "$cni_plugin_dir" /opt/cni/bin
  print_bridge_network_config 1.0.0 lab cni0 false >/etc/cni/net.d/10-lab.conflist
}

start_registry() {
  export SSL_CERT_FILE=$images_dir/registry.crt
  cat "$SSL_CERT_FILE" >/etc/ssl/certs/ca-certificates.crt
  cp -r "$images_dir/registry" "$NODE_DIR/registry"
  cat >"$NODE_DIR/registry.yml" <<YAML
version: 0.1
storage: {filesystem: {rootdirectory: $NODE_DIR/registry}}
http: {addr: "127.0.0.1:443", tls: {certificate: $images_dir/registry.crt, key: $images_dir/registry.key}}
YAML
  setsid docker-registry serve "$NODE_DIR/registry.yml" >"$NODE_DIR/registry.log" 2>&1 </dev/null &
  echo $! >"$NODE_DIR/registry.pid"
}

is_registry_ready() { curl -sf -o /dev/null --cacert "$SSL_CERT_FILE" https://registry.test/v2/; }

# Live restore stays off, so that a restart of Docker stops containers unless a test turns it on.
register_oci_runtime() {
  local program=${DOCKLINE:-$repo_root/target/dockline/bin/dockline} config_file=/etc/docker/daemon.json config
  [[ ${SANDBOX_MODE:-} || -x $program ]] || SANDBOX_MODE=pause
  export SANDBOX_MODE=${SANDBOX_MODE:-pinned}
  case $SANDBOX_MODE in
    pause) return ;;
    pinned) ;;
    *) exit_with_error "invalid SANDBOX_MODE '$SANDBOX_MODE': expected pinned or pause" ;;
  esac
  mkdir -p "${config_file%/*}"
  [[ ${DOCKERD_FLAGS:-} == *--live-restore* ]] || echo '{"live-restore": false}' >"$config_file"
  "$program" setup >"$NODE_DIR/setup.log" || exit_with_error "$program setup failed: fix the cause, or set SANDBOX_MODE=pause"
  # With the key in the file, dockerd would reject a test's --live-restore flag.
  config=$(jq 'del(."live-restore")' "$config_file")
  echo "$config" >"$config_file"
}

start_testbed() {
  export PATH=$repo_root/hack/node-bin:$images_dir/bin:$PATH DOCKLINE_CACHE=$cache_dir
  # By default the node has no Docker bridge, and its registry has no image of Ryuk, Testcontainers' reaper.
  export TESTCONTAINERS_HOST_OVERRIDE=127.0.0.1 TESTCONTAINERS_RYUK_DISABLED=true
  configure_network
  start_registry
  node-docker start
  register_oci_runtime
  wait_until 30 is_registry_ready || exit_with_error "the registry was not ready within 30 s:"$'\n'"$(tail "$NODE_DIR/registry.log")"
}

# save_logs DIRECTORY: copies its *.log files to NODE_LOGS, if that is set.
save_logs() {
  [[ ${NODE_LOGS:-} ]] || return 0
  mkdir -p "$NODE_LOGS"
  find "$1" -maxdepth 1 -name '*.log' -exec cp -t "$NODE_LOGS" {} +
}
