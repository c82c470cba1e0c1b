# shellcheck shell=bash
# Downloads and starts a single-node Kubernetes cluster, without cluster DNS.
# shellcheck source=engine.sh
source "${BASH_SOURCE[0]%/*}/engine.sh"
# shellcheck source=cni.sh
source "${BASH_SOURCE[0]%/*}/cni.sh"
# shellcheck source=daemons.sh
source "${BASH_SOURCE[0]%/*}/daemons.sh"

# The old kubelet supports only CRI v1alpha2, and the new one only v1.
# shellcheck disable=SC2034
old_kubernetes_version=1.22.4 new_kubernetes_version=1.34.3

ensure_cluster_dependencies() {
  ensure_packages conntrack openssl
  ensure_cached "$cache_dir/etcd" ready extract_debian_programs '' etcd-server etcd
}

# ensure_kubernetes VERSION
ensure_kubernetes() {
  [[ $1 =~ ^1\.[0-9]+\.[0-9]+$ ]] || exit_with_error "invalid Kubernetes version '$1': expected a version such as 1.34.3"
  ensure_cluster_dependencies
  ensure_cached "$cache_dir/kubernetes-$1" ready install_conda_packages "kubernetes-server=$1" "kubernetes-client=$1"
}

# get_kubernetes_bin_dir VERSION
get_kubernetes_bin_dir() {
  local bin_dir=$cache_dir/kubernetes-$1/env/bin
  [[ -x $bin_dir/kubelet ]] || exit_with_error "Kubernetes $1 is not installed: outside the node, run hack/cluster --install $1"
  echo "$bin_dir"
}

# The functions from here to start_cluster read its local variables.
# One certificate serves as the CA, and as the identity of every server and client.
write_cluster_files() {
  local cgroup_driver
  openssl req -x509 -newkey rsa:2048 -nodes -days 365 -subj /O=system:masters/CN=admin -keyout "$key" -out "$cert" \
    -addext "subjectAltName=DNS:$node_name,IP:127.0.0.1,IP:$node_address,IP:10.96.0.1" 2>/dev/null
  install -m600 /dev/stdin kubeconfig <<YAML
apiVersion: v1
kind: Config
clusters: [{name: local, cluster: {server: "https://127.0.0.1:6443", certificate-authority-data: $(base64 -w0 "$cert")}}]
users: [{name: admin, user: {client-certificate-data: $(base64 -w0 "$cert"), client-key-data: $(base64 -w0 "$key")}}]
contexts: [{name: local, context: {cluster: local, user: admin}}]
current-context: local
YAML
  cgroup_driver=$(call_docker_api /info | jq -r .CgroupDriver) || cgroup_driver=cgroupfs
  cat >kubelet.yml <<YAML
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {x509: {clientCAFile: $cert}}
tlsCertFile: $cert
tlsPrivateKeyFile: $key
cgroupDriver: $cgroup_driver
volumePluginDir: $PWD/volume-plugins
oomScoreAdj: 0
failSwapOn: false
# Disables disk eviction and image garbage collection: the disk and Docker's images belong to the host.
evictionHard: {memory.available: 100Mi}
imageGCHighThresholdPercent: 100
YAML
  # From 1.35, kubelet does not start on cgroup v1 by default.
  ((minor_version < 35)) || echo 'failCgroupV1: false' >>kubelet.yml
  # With the systemd driver NODE_CGROUP is a slice name, whereas cgroupRoot takes a path.
  [[ ! ${NODE_CGROUP:-} || $cgroup_driver == systemd ]] || echo "cgroupRoot: $NODE_CGROUP" >>kubelet.yml
  echo "${KUBELET_CONFIG:-}" >>kubelet.yml
}

start_component() { start_daemon "$@" ${FEATURE_GATES:+"--feature-gates=$FEATURE_GATES"}; }

# start_api_server ETCD_DATA_DIR
start_api_server() {
  start_daemon etcd --data-dir="$1" --listen-client-urls=https://127.0.0.1:2379 --advertise-client-urls=https://127.0.0.1:2379 \
    --cert-file="$cert" --key-file="$key" --trusted-ca-file="$cert" --client-cert-auth --listen-peer-urls=https://127.0.0.1:2380 \
    --peer-cert-file="$cert" --peer-key-file="$key" --peer-trusted-ca-file="$cert" --peer-client-cert-auth
  start_component kube-apiserver --etcd-servers=https://127.0.0.1:2379 --etcd-cafile="$cert" --etcd-certfile="$cert" \
    --etcd-keyfile="$key" --advertise-address="$node_address" --allow-privileged --anonymous-auth=false \
    --service-cluster-ip-range=10.96.0.0/16 --client-ca-file="$cert" --tls-cert-file="$cert" --tls-private-key-file="$key" \
    --kubelet-client-certificate="$cert" --kubelet-client-key="$key" --kubelet-preferred-address-types=InternalIP \
    --service-account-issuer=https://10.96.0.1 --service-account-key-file="$key" --service-account-signing-key-file="$key"
  wait_for_daemons kubectl get --raw /readyz
}

# Also requires the default service account and its credentials, without which a pod is rejected or cannot start.
is_node_schedulable() {
  [[ $(kubectl get node "$node_name" -o 'jsonpath={.status.conditions[?(@.type=="Ready")].status}{.spec.taints}') == True ]] &&
    kubectl get serviceaccount/default configmap/kube-root-ca.crt &&
    { ((minor_version >= 24)) || [[ $(kubectl get serviceaccount default -o 'jsonpath={.secrets}') ]]; }
}

# start_cluster BIN_DIR CRI_SOCKET NODE_ADDRESS ETCD_DATA_DIR [KUBELET_FLAG...]
# Writes its files to the working directory, and returns once pods can be created.
start_cluster() {
  local bin_dir=$1 socket=${2#unix://} node_address=$3 cert=$PWD/cluster.crt key=$PWD/cluster.key node_name version minor_version
  node_name=$(uname -n | tr '[:upper:]_' '[:lower:]-')
  version=$("$bin_dir/kubelet" --version)
  [[ $version =~ v1\.([0-9]+)\. ]] || exit_with_error "cannot parse the output of $bin_dir/kubelet --version: $version"
  minor_version=${BASH_REMATCH[1]}
  local kubelet_flags=(--config=kubelet.yml "--container-runtime-endpoint=unix://$socket" "--node-ip=$node_address"
    "--hostname-override=$node_name" "${@:5}")
  ((minor_version >= 24)) || kubelet_flags+=(--container-runtime=remote)
  # cAdvisor does not use CRI: it identifies containerd's containers only through containerd's own API.
  [[ $socket != */containerd.sock ]] || kubelet_flags+=("--containerd=$socket")
  mkdir -p bin
  ln -sf "$bin_dir/kubectl" bin/
  # Without AWS_EC2_METADATA_DISABLED, old kubelets query the EC2 metadata service for registry credentials at startup.
  export PATH=$bin_dir:$cache_dir/etcd/bin:$PATH KUBECONFIG=$PWD/kubeconfig AWS_EC2_METADATA_DISABLED=true
  write_cluster_files

  # kubectl writes its cache to the home directory.
  HOME=$PWD
  start_api_server "$4"
  start_component kubelet --kubeconfig=kubeconfig "${kubelet_flags[@]}"
  start_component kube-scheduler --kubeconfig=kubeconfig --leader-elect=false --bind-address=127.0.0.1
  start_component kube-controller-manager --kubeconfig=kubeconfig --leader-elect=false --bind-address=127.0.0.1 \
    --root-ca-file="$cert" --service-account-private-key-file="$key" --flex-volume-plugin-dir=volume-plugins
  wait_for_daemons kubectl get node "$node_name"
  # nf_conntrack_max is not namespaced. --conntrack-max-per-core=0 leaves it unchanged.
  start_component kube-proxy --kubeconfig=kubeconfig "--hostname-override=$node_name" "--cluster-cidr=$pod_subnet" \
    --conntrack-max-per-core=0 --oom-score-adj=0
  wait_for_daemons is_node_schedulable
}
