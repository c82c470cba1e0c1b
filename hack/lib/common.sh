# shellcheck shell=bash
# Shared by all scripts: paths, logging, polling and the download cache.
set -euo pipefail
shopt -s inherit_errexit

repo_root=$(readlink -f "$(dirname "${BASH_SOURCE[0]}")/../..")
cache_dir=${DOCKLINE_CACHE:-/var/cache/dockline}
# shellcheck disable=SC2034
[[ $EUID == 0 || ${DOCKLINE_CACHE:-} ]] || cache_dir=${XDG_CACHE_HOME:-$HOME/.cache}/dockline
PATH=$PATH:/usr/sbin:/sbin

log_info() { echo "${0##*/}: $*" >&2; }

exit_with_error() {
  log_info "$@"
  exit 1
}

# A script's header comment is its help text.
print_usage() { sed -n '2,/^[^#]/s/^# \?//p' "$0"; }

exit_with_usage() {
  log_info "$@"
  print_usage >&2
  exit 2
}

require_root() { [[ $EUID == 0 ]] || exit_with_error "root is required, but the effective UID is $EUID: run with sudo"; }

# require_executable OPTION PATH: OPTION names the source of PATH in the error message.
require_executable() { [[ -f $2 && -x $2 ]] || exit_with_error "$1: $2 is not an executable file"; }

has_program() { type -P "$1" >/dev/null; }

# A zombie counts as exited, since its parent may be slow to reap it.
is_process_running() { grep -qs '^State:\s*[^ZX[:space:]]' "/proc/$1/status"; }

has_process_exited() { ! is_process_running "$1"; }

# wait_until TIMEOUT_SECONDS COMMAND...: retries COMMAND until it succeeds. Returns 1 on timeout.
wait_until() {
  local deadline=$((SECONDS + $1 * ${DOCKLINE_TEST_SLOWDOWN:-1}))
  until "${@:2}"; do
    ((SECONDS < deadline)) || return 1
    sleep 0.1
  done
}

# Prints a short hash of standard input, for use as a cache key.
compute_digest() { sha256sum | cut -c1-16; }

# ensure_cached DIRECTORY KEY COMMAND...: runs COMMAND to populate DIRECTORY, unless it is already populated for KEY.
# COMMAND runs in the emptied DIRECTORY. Concurrent callers block until it has finished.
ensure_cached() {
  local directory=$1 key=$2
  grep -qsxF "$key" "$directory/.key" && return
  mkdir -p "${directory%/*}"
  (
    flock 9
    grep -qsxF "$key" "$directory/.key" && exit
    rm -rf --one-file-system "$directory"
    mkdir "$directory"
    cd "$directory"
    "${@:3}" >&2 9>&-
    echo "$key" >"$directory/.key"
  ) 9<"${directory%/*}"
}

# Gives output built under sudo to the repository's owner, whose next unprivileged build must overwrite it.
chown_build_output() {
  [[ $EUID != 0 || -O $repo_root ]] ||
    find "$repo_root" -maxdepth 2 -name target -type d -exec chown -hR --reference="$repo_root" {} +
}
