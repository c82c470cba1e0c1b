# shellcheck shell=bash
# Defines the integration suites, and runs them in nodes.
# shellcheck source=report.sh
source "${BASH_SOURCE[0]%/*}/report.sh"
# shellcheck source=tree.sh
source "${BASH_SOURCE[0]%/*}/tree.sh"
# shellcheck source=kubernetes.sh
source "${BASH_SOURCE[0]%/*}/kubernetes.sh"

log_dir=$repo_root/target/test-logs
format_1_commit=7390873

# In descending order of duration, which minimizes the total time when two run concurrently.
# shellcheck disable=SC2034
default_suites=(slow latest fault kubelet-new kubelet-old socket-20 socket-28 iptables)

# configure_suite SUITE: sets tag_expression, timeout_minutes and testbed, and exports the node's settings.
# The caller's engine, kubernetes_version, docker_network, sandbox_mode and testbed override the suite's defaults.
configure_suite() {
  local default_engine=28 default_kubernetes_version='' default_sandbox_mode=pinned
  testbed=${testbed:-node} timeout_minutes=15
  case $1 in
    kubelet-new) tag_expression='(kubelet | kubelet-latest) & !soak' default_kubernetes_version=$new_kubernetes_version ;;
    kubelet-old) tag_expression='kubelet & !soak' default_kubernetes_version=$old_kubernetes_version ;;
    socket-28 | socket-20) tag_expression='socket & !soak' default_engine=${1#*-} ;;
    fault | latest | slow) tag_expression="$1 & !soak" ;;
    iptables) tag_expression=iptables docker_network=default ;;
    upgrade) tag_expression=upgrade ;;
    vm) tag_expression=vm testbed=vm ;;
    soak) tag_expression=soak timeout_minutes=180 ;;
    only | critest | e2e | e2e-containerd) tag_expression='' timeout_minutes=180 ;;
    *) exit_with_error "unknown suite '$1': expected one of ${default_suites[*]}" ;;
  esac
  [[ $1 != socket-20 && $1 != kubelet-old && $1 != e2e-containerd ]] || default_sandbox_mode=pause
  export SANDBOX_MODE=${sandbox_mode:-$default_sandbox_mode}
  [[ $SANDBOX_MODE == pinned || ! $tag_expression ]] || tag_expression+=' & !pinned'
  [[ $testbed == node ]] || timeout_minutes=180
  export PROMETHEUS_BIN_DIR=$cache_dir/prometheus/bin
  export DOCKER_NETWORK=${docker_network:-${DOCKER_NETWORK:-none}}
  export ENGINE=${engine:-$default_engine} KUBERNETES=${kubernetes_version:-$default_kubernetes_version}
  [[ $KUBERNETES ]] || unset KUBERNETES
}

# build_release COMMIT: builds that commit of this repository in the working directory.
build_release() { git -C "$repo_root" archive "$1" | tar -x && hack/build --quick; }

# Installs the suite's dependencies, or fails with the reason.
prepare_suite() (
  configure_suite "$1"
  "$repo_root/hack/$testbed" --install || exit
  [[ ! ${KUBERNETES:-} ]] ||
    ensure_cached "$cache_dir/prometheus" ready extract_debian_programs trixie 'prometheus promtool' prometheus promtool
  [[ $1 != upgrade ]] || ensure_cached "$cache_dir/release" $format_1_commit build_release $format_1_commit
  # These suites also run Docker 20.10, to upgrade the engine under running pods.
  [[ $1 != fault && $1 != soak ]] || ENGINE=20 "$repo_root/hack/node" --install
)

# run_in_testbed SUITE COMMAND...: writes the node's logs, and COMMAND's exit code and duration, to the suite's log directory.
run_in_testbed() {
  local exit_code=0 start_seconds=$SECONDS
  DOCKLINE=$distribution_dir/bin/dockline NODE_LOGS=$log_dir/$1 VM_SHARE=$JAVA_HOME${VM_SHARE:+:$VM_SHARE} \
    timeout --foreground "${timeout_minutes}m" "$repo_root/hack/$testbed" "${@:2}" </dev/null || exit_code=$?
  ((exit_code != 124)) || echo "timed out after $timeout_minutes minutes"
  echo "$exit_code $((SECONDS - start_seconds))" >"$log_dir/$1/result"
}

# run_suite SUITE [JUNIT_FLAG...]
run_suite() (
  local classes_dir=$repo_root/test/target/test-classes junit_flags=("${@:2}") classpath junit_dir
  configure_suite "$1"
  [[ $tag_expression ]] && junit_flags=("--scan-classpath=$classes_dir" "--include-tag=$tag_expression")
  classpath=$classes_dir:$repo_root/test/target/classes:$(<"$repo_root/test/target/classpath")
  # The virtual machine must mount Maven's local repository.
  junit_dir=$(grep -om1 '^.*/org/junit/' < <(tr : '\n' <<<"$classpath"))
  VM_SHARE=${junit_dir%/org/junit/}
  run_in_testbed "$1" "$JAVA_HOME/bin/java" -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -XX:-UsePerfData -Xmx2g -ea \
    --enable-native-access=ALL-UNNAMED --sun-misc-unsafe-memory-access=allow -cp "$classpath" \
    org.junit.platform.console.ConsoleLauncher execute --disable-banner --disable-ansi-colors --details=testfeed \
    '--include-classname=.*IT([$].*)?' "--reports-dir=$log_dir/$1" "${junit_flags[@]}"
)

# report_not_run SUITE REASON: this is a failure only in CI, or if the caller has set suite_required.
report_not_run() {
  echo "$1: NOT RUN: $2"
  [[ ${CI:-} != true && ! ${suite_required:-} ]] || record_failure "$1: $2"
}

print_failure_logs() {
  local log_file
  if [[ -e $log_dir/$1/output ]]; then
    echo "----- $1: output"
    if grep -q ' :: FAILED$' "$log_dir/$1/output"; then
      awk '/ :: [A-Z]+$/ { remaining = / :: FAILED$/ ? 25 : 0 } !/at (org.junit|java.base)/ && remaining-- > 0' "$log_dir/$1/output" |
        sed -n 1,300p
    else
      tail -n 40 "$log_dir/$1/output"
    fi | cut -c1-400
  fi
  for log_file in "$log_dir/$1"/*.log; do
    [[ -s $log_file && $log_file != */registry.log ]] || continue
    echo "----- ${log_file#"$repo_root/"}"
    tail -n 10 "$log_file" | cut -c1-300
  done
}

report_suite() {
  local exit_code=125 duration_seconds=0 reports=("$log_dir/$1"/TEST-*.xml)
  [[ ! -e $log_dir/$1/result ]] || read -r exit_code duration_seconds <"$log_dir/$1/result"
  ((exit_code == 0)) || print_failure_logs "$1"
  if ((exit_code == 0)) && [[ ! $(list_test_results "${reports[@]}") ]]; then
    report_not_run "$1" "no tests were found"
  else
    record_reports "$1 ($duration_seconds s)" "$exit_code" "${reports[@]}"
  fi
}

reset_log_dir() {
  rm -rf "${log_dir:?}/$1"
  mkdir -p "$log_dir/$1"
}

# run_suites SUITE...: runs two at a time, each in a new node. "slow" is mostly idle, and does not count toward that limit.
run_suites() {
  local suite pid max_concurrency queue=()
  local -A suite_by_pid=()
  for suite; do
    reset_log_dir "$suite"
    if prepare_suite "$suite"; then queue+=("$suite"); else report_not_run "$suite" "setup failed with the error above"; fi
  done
  while ((${#queue[@]} + ${#suite_by_pid[@]})); do
    max_concurrency=2
    [[ " ${suite_by_pid[*]} " != *' slow '* ]] || max_concurrency=3
    if ((${#queue[@]} && ${#suite_by_pid[@]} < max_concurrency)); then
      echo "${queue[0]}: started"
      run_suite "${queue[0]}" &>"$log_dir/${queue[0]}/output" &
      suite_by_pid[$!]=${queue[0]} queue=("${queue[@]:1}")
      continue
    fi
    sleep 0.5
    for pid in "${!suite_by_pid[@]}"; do
      if has_process_exited "$pid"; then
        report_suite "${suite_by_pid[$pid]}"
        unset "suite_by_pid[$pid]"
      fi
    done
  done
}

# select_tests Class[#method],...: sets selection_flags to JUnit's flags, and the node settings that the classes' tags require.
select_tests() {
  local selector selectors source_file class method
  IFS=, read -ra selectors <<<"$1"
  selection_flags=()
  for selector in "${selectors[@]}"; do
    class=${selector%%#*} method=${selector#"$class"}
    source_file=$(find "$repo_root/test/src/test/java" -path "*/${class//.//}.java" -print -quit)
    [[ $source_file ]] || exit_with_error "class $class not found in test/src/test/java"
    if grep -qi 'tag.*kubelet' "$source_file"; then kubernetes_version=${kubernetes_version:-$new_kubernetes_version}; fi
    if grep -qF 'Tag("iptables")' "$source_file"; then docker_network=default; fi
    class=${source_file#"$repo_root/test/src/test/java/"} class=${class%.java} class=${class//\//.}
    selection_flags+=("--select-class=$class" "--include-methodname=$class([$].*)?${method:-#.*}")
  done
}

# stop_testbeds PID: sends SIGTERM to the nodes and virtual machines that descend from PID. Each runs its own cleanup.
stop_testbeds() {
  local child_pid
  for child_pid in $(pgrep -P "$1"); do
    if grep -qsx timeout "/proc/$child_pid/comm"; then kill "$child_pid" || true; else stop_testbeds "$child_pid"; fi
  done
}
