# shellcheck shell=bash
# The cluster of hack/up. It runs directly on the host, so it must remove everything that it creates.
# shellcheck source=kubernetes.sh
source "${BASH_SOURCE[0]%/*}/kubernetes.sh"
# shellcheck source=cri.sh
source "${BASH_SOURCE[0]%/*}/cri.sh"

fallback_interface=dockline-node

# Prints the node's IPv4 address. Kubelet rejects a loopback address, so a host with no other gets fallback_interface.
ensure_node_address() {
  local interface address
  interface=$(ip -4 -j route show default | jq -r '.[0].dev // empty')
  address=$(ip -4 -j address show ${interface:+dev "$interface"} up scope global | jq -r '[.[].addr_info[]?.local // empty][0] // empty')
  if [[ ! $address ]]; then
    address=10.85.0.1
    ip link add "$fallback_interface" up type bridge
    ip address add "$address/32" dev "$fallback_interface"
  fi
  echo "$address"
}

# Volumes are mounted under kubelet's root directory, and their contents must not be deleted.
remove_cluster_files() {
  local mount_point
  for mount_point in $(findmnt -rno TARGET | grep "^$PWD/kubelet/" | sort -r); do umount -l "$mount_point"; done
  [[ $(findmnt -rno TARGET) == *"$PWD/kubelet/"* ]] || rm -rf --one-file-system kubelet
  rm -rf etcd kubeconfig cluster.{crt,key}
}

# start_host_cluster VERSION CRI_SOCKET
start_host_cluster() {
  local bin_dir node_address
  ! pgrep -x kubelet >/dev/null ||
    exit_with_error "a kubelet is already running on this host: omit --cluster, and configure that kubelet to use dockline"
  [[ ! $(list_pod_containers running) ]] ||
    exit_with_error "Docker is already running pods, which a new kubelet would delete: remove them first, with crictl rmp -fa"
  remove_cluster_files
  bin_dir=$(get_kubernetes_bin_dir "$1")
  node_address=$(ensure_node_address)
  log_info "starting Kubernetes $1"
  start_cluster "$bin_dir" "$2" "$node_address" "$PWD/etcd" --root-dir="$PWD/kubelet" --cert-dir="$PWD/kubelet/pki"
}

# Deletes through the API server, so that kubelet releases the pods' addresses, iptables rules and volumes.
delete_pods() {
  local sandbox_id pod_uids
  pod_uids=$(kubectl get pods -A --request-timeout=10s -o 'jsonpath={.items[*].metadata.uid}') && [[ $pod_uids ]] || return 0
  log_info "deleting the cluster's pods"
  kubectl delete pods -A --all --grace-period=1 --timeout=60s >/dev/null
  stop_daemon kubelet
  # Kubelet's garbage collector would remove the stopped sandboxes only a minute later.
  for sandbox_id in $(list_pod_sandboxes); do
    # shellcheck disable=SC2086
    ! is_sandbox_of_pod "$sandbox_id" $pod_uids || remove_pod_sandbox "$sandbox_id"
  done
}

stop_host_cluster() {
  was_daemon_started etcd || return 0
  stop_daemon kube-controller-manager
  stop_daemon kube-scheduler
  ! was_daemon_started kubelet || delete_pods
  stop_daemon kubelet
  stop_daemon kube-proxy
  ! was_daemon_started kube-proxy || kube-proxy --cleanup &>>kube-proxy.log
  stop_daemon kube-apiserver
  stop_daemon etcd
  [[ ! -e /sys/class/net/$fallback_interface ]] || ip link delete "$fallback_interface"
  remove_cluster_files
}
