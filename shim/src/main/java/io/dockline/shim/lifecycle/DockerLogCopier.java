package io.dockline.shim.lifecycle;

import io.dockline.shim.adoption.JsonLog;
import io.dockline.shim.docker.DockerEngine;
import io.dockline.shim.logs.ContainerLogs;
import io.dockline.shim.logs.LogFiles;
import io.dockline.shim.persistence.StateDirectory;
import io.dockline.shim.state.Container;
import io.dockline.shim.util.CriException;
import io.dockline.shim.util.CriException.Code;
import java.nio.file.Path;

/** Copies Docker's log files through {@link ContainerLogs}. An adopted container gets a link. */
public final class DockerLogCopier implements LogCopier {
  private final ContainerLogs logs;
  private final DockerEngine engine;
  private final StateDirectory state;

  public DockerLogCopier(ContainerLogs logs, DockerEngine engine, StateDirectory state) {
    this.logs = logs;
    this.engine = engine;
    this.state = state;
  }

  @Override
  public void follow(Container container) {
    if (isCopied(container)) {
      logs.follow(container.id(), getLogFiles(container));
    } else {
      linkJsonLog(container);
    }
  }

  @Override
  public void reopen(Container container) {
    if (!isCopied(container)) {
      throw new CriException(
          Code.FAILED_PRECONDITION,
          container
              + (container.record().getAdopted()
                  ? " was adopted, and Docker writes its log"
                  : " has no log_path"));
    }
    follow(container);
    logs.reopen(container.id());
  }

  @Override
  public void finish(Container container) {
    if (isCopied(container)) {
      logs.finish(container.id(), getLogFiles(container));
    } else {
      linkJsonLog(container);
    }
  }

  @Override
  public void forget(Container container) {
    logs.forget(container.id());
  }

  private void linkJsonLog(Container container) {
    if (!container.record().getLogPath().isEmpty()) {
      LogFiles files = getLogFiles(container);
      JsonLog.link(container.id(), files.dockerDirectory(), files.criLog());
    }
  }

  private static boolean isCopied(Container container) {
    return !container.record().getLogPath().isEmpty() && !container.record().getAdopted();
  }

  private LogFiles getLogFiles(Container container) {
    return new LogFiles(
        Path.of(engine.getInfo().dockerRootDir(), "containers", container.id()),
        Path.of(container.record().getLogPath()),
        state.getContainerDirectory(container.id()).resolve("log-position"));
  }
}
