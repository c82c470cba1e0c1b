package io.dockline.test.fault;

import static io.dockline.test.fixture.Node.await;
import static io.dockline.test.fixture.Unchecked.callUnchecked;

import io.dockline.test.fixture.Node;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Set;
import java.util.TreeSet;
import java.util.concurrent.CopyOnWriteArrayList;

/** The real bridge and portmap plugins, behind a wrapper that can fail or stall. */
final class FaultInjectingPlugins {
  private static final String WRAPPER =
      """
      #!/bin/bash
      plugin=${0##*/} control=${0%/*}/..
      [[ $CNI_ARGS =~ K8S_POD_NAME=([^\\;]*) ]]
      pod=${BASH_REMATCH[1]}
      applies() { [[ -e $1 ]] && read -r pattern <"$1" && [[ $pod == $pattern ]] && : >"$1.hit"; }
      step() {
        local rule=$control/$plugin.$CNI_COMMAND.$1
        while applies "$rule.stall"; do sleep 0.05; done
        applies "$rule.fail" || return 0
        echo '{"code": 100, "msg": "injected failure"}'
        exit 1
      }
      [[ $CNI_COMMAND == ADD ]] && echo "ADD $plugin $CNI_CONTAINERID" >>"$control/calls"
      step before
      result=$("/opt/cni/bin/$plugin") || { echo "$result"; exit 1; }
      step after
      [[ $CNI_COMMAND == DEL ]] && echo "DEL $plugin $CNI_CONTAINERID" >>"$control/calls"
      echo "$result"
      """;

  private static FaultInjectingPlugins shared;

  private final Path controlDirectory = Node.createTempDirectory("plugins");
  private final List<Rule> rules = new CopyOnWriteArrayList<>();

  /** An injected fault, which is active until {@link #close}. */
  record Rule(Path file) implements AutoCloseable {
    void awaitHit() {
      await().alias(file.toString()).until(() -> Files.exists(Path.of(file + ".hit")));
    }

    @Override
    public void close() {
      callUnchecked(() -> Files.deleteIfExists(file));
    }
  }

  private FaultInjectingPlugins() throws IOException {
    Path bin = Files.createDirectory(controlDirectory.resolve("bin"));
    for (String plugin : List.of("bridge", "portmap")) {
      Files.writeString(bin.resolve(plugin), WRAPPER).toFile().setExecutable(true);
    }
    clearCalls();
  }

  static synchronized FaultInjectingPlugins getShared() {
    if (shared == null) {
      shared = callUnchecked(FaultInjectingPlugins::new);
    }
    return shared;
  }

  String getServerFlag() {
    return "--cni-bin-dir=" + controlDirectory.resolve("bin") + ",/opt/cni/bin";
  }

  /** Fails {@code step}, such as {@code bridge.ADD.after}, for pods that match {@code podGlob}. */
  Rule injectFailure(String step, String podGlob) {
    return addRule(step + ".fail", podGlob);
  }

  Rule injectStall(String step, String podGlob) {
    return addRule(step + ".stall", podGlob);
  }

  /** Returns each attempted ADD and each successful DEL, as in {@code ADD bridge SANDBOX_ID}. */
  List<String> getCalls() {
    return callUnchecked(() -> Files.readAllLines(controlDirectory.resolve("calls")));
  }

  /** Returns the ADD calls that no successful DEL has followed. */
  Set<String> getUnreleasedAttachments() {
    Set<String> attached = new TreeSet<>();
    for (String call : getCalls()) {
      if (call.startsWith("ADD")) {
        attached.add(call.substring(4));
      } else {
        attached.remove(call.substring(4));
      }
    }
    return attached;
  }

  boolean isRunning() {
    return ProcessHandle.allProcesses()
        .anyMatch(
            process ->
                process.info().commandLine().orElse("").contains("bash " + controlDirectory));
  }

  void clearFaults() {
    rules.forEach(Rule::close);
    rules.clear();
  }

  void clearCalls() {
    callUnchecked(() -> Files.writeString(controlDirectory.resolve("calls"), ""));
  }

  private Rule addRule(String name, String podGlob) {
    Rule rule = new Rule(controlDirectory.resolve(name));
    callUnchecked(() -> Files.deleteIfExists(controlDirectory.resolve(name + ".hit")));
    callUnchecked(() -> Files.writeString(rule.file(), podGlob + "\n"));
    rules.add(rule);
    return rule;
  }
}
