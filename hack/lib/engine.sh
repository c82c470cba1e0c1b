# shellcheck shell=bash
# Downloads Docker engines, and calls the API of the running engine.
# An ENGINE argument is a major version (20, 26 or 28) or the absolute path of a directory of binaries.
# shellcheck source=packages.sh
source "${BASH_SOURCE[0]%/*}/packages.sh"

declare -A debian_release_by_engine=([20]=bookworm [26]=trixie [28]=forky)
# User namespaces require runc 1.2, and Docker 29 a runc that knows time namespaces. Debian 12 has 1.1.
runc_version=1.4.1

# resolve_engine VALUE: validates a user's value, and prints it as an ENGINE.
resolve_engine() {
  if [[ ${debian_release_by_engine[$1]:-} ]]; then
    echo "$1"
  elif [[ -f $1/dockerd && -x $1/dockerd ]]; then
    readlink -f "$1"
  else
    exit_with_error "invalid engine '$1': expected 20, 26, 28 or a directory that contains an executable dockerd"
  fi
}

# get_engine_dir ENGINE: prints the directory that contains dockerd.
get_engine_dir() {
  if [[ $1 == /* ]]; then echo "$1"; else echo "$cache_dir/engine-$1/bin"; fi
}

uses_host_runc() { [[ $1 == 20 || $1 == 26 ]]; }

# get_engine_path ENGINE: prints the directories of dockerd and its runc, as a prefix for PATH.
get_engine_path() {
  if uses_host_runc "$1"; then get_engine_dir "$1"; else echo "$(get_engine_dir "$1"):$cache_dir/runc-$runc_version/env/bin"; fi
}

# get_engine_major_version ENGINE
get_engine_major_version() {
  local version
  version=$("$(get_engine_dir "$1")/dockerd" --version)
  [[ $version =~ ^Docker\ version\ v?([0-9]+)\. ]] || exit_with_error "cannot parse the output of dockerd --version: $version"
  echo "${BASH_REMATCH[1]}"
}

# extract_engine DEBIAN_RELEASE: omits runc, since that of a newer release requires a newer libc.
extract_engine() {
  extract_debian_programs "$1" 'docker.io containerd' docker dockerd docker-proxy 'containerd*' ctr
  ln -s "$(type -P catatonit)" bin/docker-init
}

# download_engine MAJOR_VERSION
download_engine() {
  log_info "downloading Docker $1"
  if [[ ${DEBIAN_MIRROR:-} ]] || grep -qx ID=debian /etc/os-release; then
    extract_engine "${debian_release_by_engine[$1]}"
  else
    extract_engine ''
  fi
  local version
  version=$(bin/dockerd --version) || exit_with_error "dockerd of Docker $1 cannot be executed on this host"
  [[ $version == "Docker version $1."* ]] ||
    exit_with_error "expected Docker $1, but this host's apt sources provide $version"
}

ensure_engine_dependencies() { ensure_packages runc catatonit iptables ip:iproute2 curl jq ps:procps; }

# ensure_engine ENGINE
ensure_engine() {
  ensure_engine_dependencies
  # Docker 20.10 links against libdevmapper, which dmsetup depends on.
  [[ $1 != 20 ]] || ensure_packages dmsetup
  [[ $1 == /* ]] || ensure_cached "$cache_dir/engine-$1" "${debian_release_by_engine[$1]}" download_engine "$1"
  uses_host_runc "$1" || [[ -x $1/runc ]] ||
    ensure_cached "$cache_dir/runc-$runc_version" ready install_conda_packages "runc=$runc_version"
}

# call_docker_api PATH [CURL_FLAG...]
call_docker_api() { curl -sf --noproxy '*' --unix-socket /run/docker.sock "${@:2}" "http://docker$1"; }

# list_pod_containers running|all: prints the IDs of the Docker containers of pods.
list_pod_containers() {
  local include_stopped=false
  [[ $1 == running ]] || include_stopped=true
  call_docker_api "/containers/json?all=$include_stopped" -G --data-urlencode 'filters={"label": ["io.kubernetes.pod.uid"]}' | jq -r '.[].Id'
}

is_docker_ready() { call_docker_api /version --max-time 10 -o /dev/null; }
