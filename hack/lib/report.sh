# shellcheck shell=bash
# Reads JUnit XML reports and accumulates the totals of the run.
# shellcheck source=common.sh
source "${BASH_SOURCE[0]%/*}/common.sh"

passed_count=0 failures=()

# list_test_results REPORT...: prints "passed|failed|skipped CLASS#NAME[: MESSAGE]" for each test case.
# Ginkgo reports suite setup and cleanup, such as "[BeforeSuite]", as test cases. These count only if they fail.
list_test_results() {
  local report is_suite_hook='starts-with(@name, "[") and contains(substring-before(@name, "]"), "Suite")'
  for report; do
    [[ -e $report ]] || continue
    # xmlstarlet exits with 1 if nothing matches, and with a higher code if it cannot parse the report.
    xmlstarlet select --text --template --match "//testcase[failure or error or not($is_suite_hook)]" \
      --if 'failure or error' --output failed --elif skipped --output skipped --else --output passed --break \
      --value-of 'concat(" ", str:tokenize(@classname, ".")[last()], "#", normalize-space(@name))' \
      --match '(failure | error)[1][@message]' --value-of 'concat(": ", substring(normalize-space(@message), 1, 600))' --break \
      --nl "$report" || (($? == 1)) || echo "failed cannot parse ${report#"$repo_root/"}"
  done
}

# record_failure DESCRIPTION: also for steps that are not tests, which count only if they fail.
record_failure() { failures+=("$1"); }

# record_reports NAME EXIT_CODE REPORT...
record_reports() {
  local name=$1 exit_code=$2 result test_name
  local -A counts=([passed]=0 [failed]=0 [skipped]=0)
  while read -r result test_name; do
    counts[$result]=$((counts[$result] + 1))
    case $result in
      failed) record_failure "$name: $test_name" ;;
      skipped) echo "$name: skipped $test_name" ;;
    esac
  done < <(list_test_results "${@:3}")
  passed_count=$((passed_count + counts[passed]))
  ((counts[failed] || !exit_code)) || record_failure "$name: exited with code $exit_code"
  echo "$name: ${counts[passed]} passed, ${counts[failed]} failed, ${counts[skipped]} skipped"
}

has_failures() { ((${#failures[@]})); }

# Prints the failures and the totals. Returns 1 if anything failed.
print_summary() {
  ! has_failures || printf 'FAILED %s\n' "${failures[@]}"
  echo "$passed_count passed, ${#failures[@]} failed"
  ! has_failures
}
