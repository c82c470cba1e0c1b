package io.dockline.bench;

import io.dockline.test.fixture.Docker;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.Stream;

/** A CRI runtime to benchmark, and its command line. */
enum RuntimeUnderTest {
  DOCKLINE("dockline", "/run/dockline.sock"),
  CRI_DOCKERD("cri-dockerd", "/run/cri-dockerd.sock"),
  CONTAINERD("containerd", "/run/containerd/containerd.sock");

  static final String PAUSE_IMAGE = "registry.k8s.io/pause:3.10";

  final String displayName;
  final Path socket;

  RuntimeUnderTest(String displayName, String socket) {
    this.displayName = displayName;
    this.socket = Path.of(socket);
  }

  /** The runtimes whose binaries were passed to hack/bench. */
  static List<RuntimeUnderTest> getSelectedRuntimes() {
    return Stream.of(values())
        .filter(runtime -> !BenchmarkOptions.getString(runtime.name()).isEmpty())
        .toList();
  }

  /** Prepares the node for this runtime, and returns the command that starts it. */
  ProcessBuilder prepareCommand() {
    Path executable = Path.of(BenchmarkOptions.getString(name()));
    if (this != CONTAINERD) {
      return new ProcessBuilder(
          executable.toString(),
          "--container-runtime-endpoint=unix://" + socket,
          "--network-plugin=cni",
          "--pod-infra-container-image=" + PAUSE_IMAGE);
    }
    Docker.stopDaemon();
    String config = BenchmarkOptions.getString("CONTAINERD_CONFIG");
    ProcessBuilder command = new ProcessBuilder(executable.toString(), "--config=" + config);
    // containerd's own shim is in its directory, and must take precedence over Docker's.
    command.environment().put("PATH", executable.getParent() + ":" + System.getenv("PATH"));
    return command;
  }
}
