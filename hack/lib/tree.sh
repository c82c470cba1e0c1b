# shellcheck shell=bash
# Assembles target/dockline from Maven's jars. Each part is rebuilt only when its inputs change.
# shellcheck source=java.sh
source "${BASH_SOURCE[0]%/*}/java.sh"

distribution_dir=$repo_root/target/dockline
# The architecture of the distribution, as uname names it. select_arm64_target changes these variables.
target_machine=$(uname -m)
# For a cross build: the JDK that provides the runtime, and the command that runs its programs.
target_jdk='' emulator=()
runtime_modules=java.base,java.logging,java.management,java.naming,jdk.httpserver,jdk.net,jdk.unsupported

link_runtime() {
  "$JAVA_HOME/bin/jlink" -J-XX:+UseSerialGC -J-XX:TieredStopAtLevel=1 --add-modules "$runtime_modules" \
    ${target_jdk:+"--module-path=$target_jdk/jmods"} \
    --strip-java-debug-attributes --exclude-files='**.debuginfo' --no-header-files --no-man-pages --output linked
  mv linked/* .
  rmdir linked
}

# jlink requires jmods, or a JDK of the host's architecture that can link from its own runtime image.
can_link_runtime() {
  [[ -d ${target_jdk:-$JAVA_HOME}/jmods || (! $target_jdk && $("$JAVA_HOME/bin/jlink" --help) == *'run-time image enabled'*) ]]
}

copy_runtime() {
  tar -C "${target_jdk:-$JAVA_HOME}" -ch --exclude={src.zip,ct.sym,fonts,'*.jsa','lib*awt*','lib*font*','libsplash*','lib*cms*','lib*jpeg*','lib*sound*'} \
    bin/java conf legal lib release | tar -x
}

make_runtime() {
  if can_link_runtime; then link_runtime; else copy_runtime; fi
  # The launcher runs this link, so that ps and top show the process as dockline.
  ln -s java bin/dockline
  # The JDK's default CDS archive, which the JVM uses when the AOT cache is absent.
  "${emulator[@]}" bin/java -XX:+UseSerialGC -XX:+UseCompactObjectHeaders -Xshare:dump >/dev/null
}

copy_jars() {
  local jar
  cp "$@" .
  # Netty and jnr would extract these to the temporary directory, which may be mounted noexec.
  mkdir native
  unzip -qj netty-transport-native-epoll-*-linux-"${target_machine/aarch64/aarch_64}".jar '*.so' -d native
  unzip -qj jffi-*-native.jar "jni/$target_machine-Linux/*.so" -d native
  rm netty-transport-native-epoll-*-linux-*.jar jffi-*-native.jar
  # The AOT cache is valid for one class path order, and a wildcard's order depends on the filesystem.
  {
    printf 'Main-Class: io.dockline.shim.app.Main\nClass-Path: \n'
    for jar in "${@##*/}"; do [[ ! -e $jar ]] || echo "  $jar"; done
  } >manifest
  "$JAVA_HOME/bin/jar" --create --file dockline.jar --manifest manifest --date 2020-01-01T00:00:00Z
  rm manifest
  # The cache also checks each jar's mtime. tar and dpkg preserve a past mtime in whole seconds.
  touch -d 2020-01-01T00:00:00Z ./*.jar
}

# run_training_jvm JVM_ARGUMENT...: appends to the caller's training_log.
run_training_jvm() {
  LC_ALL=C.UTF-8 "${emulator[@]}" "$distribution_dir/runtime/bin/java" "@$distribution_dir/conf/jvm.options" \
    -XX:AOTConfiguration=configuration "-Djava.library.path=$distribution_dir/lib/native" \
    -cp "$distribution_dir/lib/dockline.jar" "$@" >>"$training_log" 2>&1 </dev/null ||
    exit_with_error "the training run failed:"$'\n'"$(tail -n 30 "$training_log")"
}

# An emulated JVM cannot execute a program of its own architecture without a binfmt handler. So the two steps are
# separate commands, the JVM forks without jspawnhelper, and the training driver runs on the host's distribution.
record_aot_cache() {
  local training_log=$repo_root/target/training-$target_machine.log
  log_info "recording the AOT cache for $target_machine"
  rm -f "$training_log"
  run_training_jvm -XX:AOTMode=record ${target_jdk:+-Djdk.lang.Process.launchMechanism=FORK} \
    io.dockline.shim.app.aot.TrainingRun "$repo_root/target/dockline"
  run_training_jvm -XX:AOTMode=create -XX:AOTCache=dockline.aot
  rm configuration
  [[ -s dockline.aot ]] || exit_with_error "the training run wrote no cache: see $training_log"
  chmod 644 dockline.aot
}

# assemble_distribution [quick]: quick skips the training run, and keeps an AOT cache only if it is valid.
assemble_distribution() {
  local jars runtime_key jars_key cache_key
  ensure_jdk
  ensure_packages unzip
  IFS=: read -ra jars <<<"$repo_root/shim/target/dockline-shim-$(get_project_version).jar:$(<"$repo_root/shim/target/classpath")"
  runtime_key=$({ echo "$runtime_modules" && declare -f {link,copy,make}_runtime && cat "${target_jdk:-$JAVA_HOME}/release"; } | compute_digest)
  jars_key=$({ declare -f copy_jars && cksum "${jars[@]}"; } | compute_digest)
  cache_key=$({ echo "$runtime_key $jars_key" && cat "$repo_root/hack/packaging/jvm.options"; } | compute_digest)
  # The JVM does not always detect a stale cache and then runs old code, so delete it first.
  grep -qsxF "$cache_key" "$distribution_dir/cache/.key" || rm -rf "$distribution_dir/cache"
  ensure_cached "$distribution_dir/runtime" "$runtime_key" make_runtime
  ensure_cached "$distribution_dir/lib" "$jars_key" copy_jars "${jars[@]}"
  install -CD "$repo_root/hack/packaging/dockline" "$distribution_dir/bin/dockline"
  install -CDm644 "$repo_root/hack/packaging/jvm.options" "$distribution_dir/conf/jvm.options"
  [[ ${1:-} ]] || ensure_cached "$distribution_dir/cache" "$cache_key" record_aot_cache
}

get_project_version() { sed -n 's|^  <version>\(.*\)</version>.*|\1|p' "$repo_root/pom.xml"; }
