package io.dockline.test.fault;

import io.dockline.test.fixture.Docker;
import io.dockline.test.fixture.Shell;

/** A process of the node that is stopped by SIGSTOP until {@link #close}. */
record SuspendedProcess(long pid) implements AutoCloseable {
  SuspendedProcess {
    Shell.run("kill", "-STOP", Long.toString(pid));
  }

  static SuspendedProcess ofContainerd() {
    return new SuspendedProcess(readContainerdPid());
  }

  static SuspendedProcess ofShim(String containerId) {
    return new SuspendedProcess(
        ProcessHandle.of(Docker.getContainerPid(containerId))
            .flatMap(ProcessHandle::parent)
            .orElseThrow()
            .pid());
  }

  /** Returns the PID of the containerd that the node's dockerd has started. */
  static long readContainerdPid() {
    return Long.parseLong(Shell.run("cat", "/run/docker/containerd/containerd.pid").strip());
  }

  @Override
  public void close() {
    Shell.run("kill", "-CONT", Long.toString(pid));
  }
}
