# shellcheck shell=bash
# Locates JDK 25 and runs Maven on it.
# shellcheck source=packages.sh
source "${BASH_SOURCE[0]%/*}/packages.sh"

# is_jdk_25 DIRECTORY
is_jdk_25() { grep -qs '^JAVA_VERSION="25[."]' "$1/release"; }

# Exports JAVA_HOME, or returns 1 if no JDK 25 is installed.
find_jdk() {
  local candidate javac
  javac=$(readlink -f "$(type -P javac)") || true
  for candidate in "${JAVA_HOME:-}" "${javac%/bin/javac}" /usr/lib/jvm/* "$cache_dir/jdk/env/lib/jvm"; do
    if [[ -x $candidate/bin/jlink ]] && is_jdk_25 "$candidate"; then
      export JAVA_HOME=$candidate
      return
    fi
  done
  return 1
}

# Exports JAVA_HOME for a JDK 25. In order of preference: an installed one, the distribution's, conda-forge's.
ensure_jdk() {
  find_jdk && return
  if [[ $EUID == 0 ]] && is_apt_package_available openjdk-25-jdk-headless; then
    ensure_packages "/usr/lib/jvm/java-25-openjdk-$(dpkg --print-architecture)/bin/jlink:openjdk-25-jdk-headless"
  else
    ensure_cached "$cache_dir/jdk" 25 install_conda_packages openjdk=25
  fi
  find_jdk || exit_with_error "JDK 25 not found: install it and set JAVA_HOME"
}

run_maven() {
  ensure_jdk
  ensure_packages mvn:maven
  (cd "$repo_root" && MAVEN_OPTS="-Djansi.noreset=true --sun-misc-unsafe-memory-access=allow --enable-native-access=ALL-UNNAMED ${MAVEN_OPTS:-}" \
    mvn -B -ntp -Dstyle.color=never "$@" </dev/null)
}

# hash_files FIND_ARGUMENT...: prints a digest of the names and contents of the files that find lists in the repository.
hash_files() { (cd "$repo_root" && { find "$@" 2>/dev/null || true; } | sort | xargs -rd '\n' sha256sum | compute_digest); }

# hash_sources SCOPE: see compile_modules for SCOPE.
hash_sources() {
  local paths=(pom.xml .mvn api {cgroups,streaming,shim}/{pom.xml,src/main})
  [[ $1 == server ]] || paths+=(test streaming/src/test)
  [[ $1 != bench ]] || paths+=(bench)
  hash_files "${paths[@]}" -name target -prune -o -type f -print
}

# hash_jars SCOPE
hash_jars() {
  local directories=({api,cgroups,streaming,shim}/target)
  [[ $1 == server ]] || directories+=(test/target)
  [[ $1 != bench ]] || directories+=(bench/target)
  hash_files "${directories[@]}" -maxdepth 1 '(' -name '*.jar' -o -name classpath ')'
}

# compile_modules SCOPE: builds "server", "test" (also the integration tests) or "bench" (also the benchmark).
# A no-op Maven build takes seconds, so Maven is skipped while the sources and jars match the stamp file.
compile_modules() {
  local stamp_file=$repo_root/target/compiled maven_flags=(-pl shim -Dmaven.test.skip) scope
  local -A source_digests
  grep -qsxF "$1 $(hash_sources "$1") $(hash_jars "$1")" "$stamp_file" && return
  log_info "compiling"
  [[ $1 == server ]] || maven_flags=(-pl "shim,$1" -DskipTests)
  for scope in server "$1"; do source_digests[$scope]=$(hash_sources "$scope"); done
  mkdir -p "$repo_root/target"
  rm -f "$stamp_file"
  run_maven -q package -am "${maven_flags[@]}" >&2
  for scope in "${!source_digests[@]}"; do echo "$scope ${source_digests[$scope]} $(hash_jars "$scope")"; done >"$stamp_file"
}
