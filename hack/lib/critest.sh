#!/bin/bash
# critest.sh CRITEST REPORT_FILE [FLAG...]: inside a node, starts dockline and runs CRITEST against it.
# shellcheck source=daemons.sh
source "$(dirname "$(readlink -f "$0")")/daemons.sh"
# shellcheck source=cri.sh
source "$repo_root/hack/lib/cri.sh"

critest=$1 report_file=$2
shift 2
# This spec pulls an image that exists only in a public registry, by a digest that cannot be reproduced.
skip_pattern='public image with digest'
flags=()
while (($#)); do
  case $1 in
    -ginkgo.skip=* | --ginkgo.skip=*) skip_pattern+="|${1#*=}" ;;
    *) flags+=("$1") ;;
  esac
  shift
done
if [[ $("$critest" -h 2>&1) == *ginkgo.junit-report* ]]; then
  flags+=("-ginkgo.junit-report=$report_file" -ginkgo.no-color -ginkgo.timeout=3h)
else
  flags+=("-report-dir=${report_file%/*}" -ginkgo.noColor)
  trap 'mv "${report_file%/*}/junit_.xml" "$report_file"' EXIT
fi

cd "$NODE_DIR" || exit
# shellcheck disable=SC2086
start_daemon "$DOCKLINE" ${DOCKLINE_FLAGS:-}
wait_for_daemons is_cri_ready
"$critest" "-runtime-endpoint=unix://$cri_socket" "-image-endpoint=unix://$cri_socket" "-ginkgo.skip=$skip_pattern" "${flags[@]}"
