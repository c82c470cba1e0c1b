#!/bin/bash
# e2e.sh E2E_DIR REPORT_DIR [GINKGO_FLAG...]: inside a node, starts a cluster and runs Kubernetes' e2e suite on it.
# The runtime is the containerd binary that CONTAINERD names, or dockline if CONTAINERD is empty.
script_dir=$(dirname "$(readlink -f "$0")")
# shellcheck source=kubernetes.sh
source "$script_dir/kubernetes.sh"
# shellcheck source=cri.sh
source "$script_dir/cri.sh"
# shellcheck source=e2e-images.sh
source "$script_dir/e2e-images.sh"

# The hostPath specs write to /tmp. An overlay keeps their files off the host, and the host's files readable.
isolate_tmp() {
  mkdir -m1777 tmp-upper tmp-work
  mount -t overlay -o "lowerdir=/tmp,upperdir=$PWD/tmp-upper,workdir=$PWD/tmp-work" overlay /tmp
}

start_runtime() {
  if [[ ${CONTAINERD:-} ]]; then
    node-docker stop
    cri_socket=/run/containerd/containerd.sock
    # containerd's own shim is in its directory, and must take precedence over the one bundled with Docker.
    PATH=${CONTAINERD%/*}:$PATH start_daemon "$CONTAINERD" "--config=$repo_root/hack/containerd.toml"
  else
    # shellcheck disable=SC2086
    start_daemon "$DOCKLINE" ${DOCKLINE_FLAGS:-}
  fi
  wait_for_daemons is_cri_ready
}

# Writes report/TEST-e2e.xml without the thousands of specs that the filters excluded, which Ginkgo reports as
# skipped with no reason. Writes report/results.txt, with one "SPEC: STATUS" line for each of the others.
write_reports() {
  [[ -e ginkgo.xml ]] || return 0
  xmlstarlet edit --delete '//testcase[skipped/@message = "skipped"]' ginkgo.xml >report/TEST-e2e.xml
  xmlstarlet select --text --template --match '//testcase[starts-with(@name, "[It] ")]' \
    --value-of 'concat(substring-after(@name, "[It] "), ": ", @status)' --nl report/TEST-e2e.xml | sort >report/results.txt
}

e2e_dir=$1 report_dir=$2
shift 2
ginkgo_flags=(--procs=16 '--skip=\[Serial\]|\[Slow\]|\[Disruptive\]|\[sig-windows\]' --no-color --timeout=3h)
# Ginkgo runs the union of all --focus patterns, so the caller's must replace the default.
[[ " $*" =~ \ --?focus[=\ ] ]] || ginkgo_flags+=('--focus=\[NodeConformance\]|\[sig-node\].*\[Conformance\]')

cd "$NODE_DIR" || exit
# Mounted before isolate_tmp, since REPORT_DIR may be under /tmp.
mount --mkdir --bind "$report_dir" report
isolate_tmp
cp -rT "$(get_e2e_images_dir "$e2e_dir")/registry" registry
start_runtime
# With its default limit of 5 pulls a second, kubelet fails some of the first pods of 16 processes.
KUBELET_CONFIG=$'registryPullQPS: 0\n'${KUBELET_CONFIG:-}
start_cluster "$e2e_dir" "$cri_socket" "$NODE_IP" /run/etcd
trap write_reports EXIT
"$e2e_dir/ginkgo" "${ginkgo_flags[@]}" "--output-dir=$PWD" --junit-report=ginkgo.xml "$@" "$e2e_dir/e2e.test" -- \
  "--kubeconfig=$KUBECONFIG" "--kubectl-path=$e2e_dir/kubectl" --provider=skeleton
