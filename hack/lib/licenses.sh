# shellcheck shell=bash
# Generates the list of the third-party components that a distribution bundles.
# shellcheck source=tree.sh
source "${BASH_SOURCE[0]%/*}/tree.sh"

list_library_licenses() {
  run_maven -q -pl shim -am -Plicenses compile
  cp "$repo_root/shim/target/libraries.txt" .
}

print_third_party_components() {
  local list_dir=$repo_root/target/licenses release_file=${target_jdk:-$JAVA_HOME}/release
  ensure_cached "$list_dir" "$(hash_files shim/pom.xml shim/target/classpath hack/packaging/licenses/libraries.ftl)" list_library_licenses
  cat <<TEXT
Third-party components of dockline $(get_project_version)
Paths are relative to the installation directory.

== The Java runtime, in runtime/

OpenJDK $(sed -n 's/^JAVA_RUNTIME_VERSION="\(.*\)"/\1/p' "$release_file"), built by $(sed -n 's/^IMPLEMENTOR="\(.*\)"/\1/p' "$release_file")
  Project: https://openjdk.org
  License: GPL-2.0-only WITH Classpath-exception-2.0
  runtime/legal has the license's text, and the notices of the components that the runtime includes:
$(cd "$distribution_dir" && find runtime/legal -name '*.md' -printf '    %p\n' | sort)

== Libraries, in lib/

The licenses are those that each library's POM declares. A jar's own notices are in its META-INF directory.
$(<"$list_dir/libraries.txt")

== Components that those libraries embed
$(<"$repo_root/hack/packaging/licenses/embedded.txt")
TEXT
}
