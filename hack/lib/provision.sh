# shellcheck shell=bash
# Provisions the server's prerequisites that the host lacks: a Docker engine, a pod network and a pause image.
# Writes its files to the working directory, and appends the flags that refer to them to server_flags.
# shellcheck source=engine.sh
source "${BASH_SOURCE[0]%/*}/engine.sh"
# shellcheck source=cni.sh
source "${BASH_SOURCE[0]%/*}/cni.sh"
# shellcheck source=daemons.sh
source "${BASH_SOURCE[0]%/*}/daemons.sh"

server_flags=()
bridge_name=dockline0

ensure_dockerd() {
  has_program dockerd && return
  ensure_engine_dependencies
  ensure_packages dmsetup
  ensure_cached "$cache_dir/engine-native" ready extract_engine ''
  PATH=$cache_dir/engine-native/bin:$PATH
}

# provision_engine DOCKLINE_PROGRAM
provision_engine() {
  local curl_status=0
  is_docker_ready || curl_status=$?
  ((curl_status)) || return 0
  # 7 is "failed to connect". Any other status means that an unhealthy engine owns the socket, which must not be replaced.
  ((curl_status == 7)) || exit_with_error "Docker listens on /run/docker.sock, but GET /version failed (curl exit code $curl_status)"
  ensure_dockerd
  log_info "Docker is not running: starting an engine with its data in $PWD/docker"
  echo '{}' >docker.json
  # shellcheck disable=SC2086
  start_daemon dockerd --config-file="$PWD/docker.json" --data-root="$PWD/docker" --containerd-namespace=dockline-up \
    --bridge=none --iptables=false --ip6tables=false ${NODE_CGROUP:+"--cgroup-parent=$NODE_CGROUP"} ${DOCKERD_FLAGS:-}
  wait_for_daemons is_docker_ready
  # No container may outlive this engine.
  echo '{"live-restore": false}' >docker.json
  "$1" setup --docker-config-file="$PWD/docker.json" >setup.log || log_info "setup failed, so pods will have a pause container"
}

has_oci_runtime() { call_docker_api /info | jq -e .Runtimes.dockline >/dev/null; }

print_setup_arguments() {
  if was_daemon_started dockerd; then echo "setup --docker-config-file=$PWD/docker.json"; else echo setup; fi
}

provision_network() {
  if [[ $(find /etc/cni/net.d/ -maxdepth 1 -xtype f -regex '.*\.\(conf\|conflist\|json\)' 2>/dev/null) ]]; then
    [[ $(ls -A /opt/cni/bin 2>/dev/null) ]] && return
    ensure_cni_plugins
  else
    ensure_cni_plugins
    log_info "/etc/cni/net.d has no network config: using the bridge $bridge_name with the subnet $pod_subnet"
    mkdir -p net.d
    # The firewall plugin accepts pod traffic where Docker has set the FORWARD policy to DROP.
    print_bridge_network_config 0.4.0 dockline "$bridge_name" true '{"type": "firewall"}' >net.d/10-dockline.conflist
    server_flags+=("--cni-conf-dir=$PWD/net.d")
    network_provisioned=true
  fi
  server_flags+=("--cni-bin-dir=$cni_plugin_dir")
}

# Retains the bridge while pods that continue to run on the host's own Docker are attached to it.
remove_network() {
  [[ ${network_provisioned:-} && -e /sys/class/net/$bridge_name ]] || return 0
  if was_daemon_started dockerd || [[ ! $(ip link show master "$bridge_name") ]]; then ip link delete "$bridge_name"; fi
}

has_image() { call_docker_api "/images/$1/json" -o /dev/null; }

provision_pause_image() {
  local image=registry.k8s.io/pause:3.10 changes
  has_image "$image" || call_docker_api "/images/create?fromImage=$image" -X POST --max-time 30 -o /dev/null || true
  if ! has_image "$image"; then
    log_info "cannot pull $image: using a pause image built from catatonit"
    image=localhost/dockline-pause:latest
    changes=$(jq -rn '["ENTRYPOINT [\"/catatonit\", \"-P\"]", "USER 65535:65535"] | map("changes=" + @uri) | join("&")')
    if ! has_image "$image"; then
      ensure_packages catatonit
      tar -C "$(dirname "$(type -P catatonit)")" -ch catatonit |
        call_docker_api "/images/create?fromSrc=-&repo=$image&$changes" -H 'content-type: application/x-tar' --data-binary @- -o /dev/null
    fi
    has_image "$image" || exit_with_error "Docker failed to import the pause image $image"
  fi
  server_flags+=("--pod-infra-container-image=$image")
}
