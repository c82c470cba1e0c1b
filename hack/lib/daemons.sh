# shellcheck shell=bash
# Starts, monitors and stops background processes. Each has a NAME.log and a NAME.pid in the working directory.
# shellcheck source=common.sh
source "${BASH_SOURCE[0]%/*}/common.sh"

started_daemons=()

# start_daemon PROGRAM ARGUMENT...: uses a new session, so that Ctrl-C does not bypass the caller's shutdown order.
start_daemon() {
  # File descriptor 7 holds the lock of hack/up, which must be released when hack/up exits.
  setsid "$@" >>"${1##*/}.log" 2>&1 </dev/null 7<&- &
  echo $! >"${1##*/}.pid"
  started_daemons+=("${1##*/}")
}

assert_daemons_running() {
  local name
  for name in "${started_daemons[@]}"; do
    is_process_running "$(<"$name.pid")" || exit_with_error "$name exited:"$'\n'"$(tail "$name.log")"
  done
}

probe_daemons() {
  assert_daemons_running
  "$@" &>/dev/null || { sleep 0.2 && false; }
}

# wait_for_daemons COMMAND...: retries COMMAND until it succeeds. Fails immediately if a daemon exits.
wait_for_daemons() {
  local timeout_seconds=180
  wait_until $timeout_seconds probe_daemons "$@" ||
    exit_with_error "'$*' did not succeed within $timeout_seconds s:"$'\n'"$(tail "${started_daemons[-1]}.log")"
}

was_daemon_started() { [[ " ${started_daemons[*]} " == *" $1 "* ]]; }

# stop_daemon NAME: does nothing unless this script started NAME.
stop_daemon() {
  local pid
  was_daemon_started "$1" && [[ -e $1.pid ]] || return 0
  pid=$(<"$1.pid")
  rm "$1.pid"
  kill "$pid" 2>/dev/null || return 0
  wait_until 30 has_process_exited "$pid" || kill -KILL "$pid"
}
