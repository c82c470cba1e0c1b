package io.dockline.shim.exec;

import io.dockline.cgroups.Cgroups;
import io.dockline.shim.oci.Bundle;
import io.dockline.shim.state.Container;
import io.dockline.shim.state.StateStore;
import io.dockline.shim.util.TaskExecutors;
import java.io.IOException;
import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.Future;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Starts commands in containers, and cleans up after an earlier server's. Thread-safe. */
public final class ExecLauncher {
  private static final Logger LOG = LoggerFactory.getLogger(ExecLauncher.class);

  /** The second cleanup is for a command whose runtime was still starting it at the first. */
  private static final List<Duration> CLEANUP_DELAYS =
      List.of(Duration.ofSeconds(1), Duration.ofMinutes(2));

  private final OrphanReaper reaper = new OrphanReaper();
  private final ExecTargetCache targets = new ExecTargetCache();
  private final StateStore store;
  private final Cgroups cgroups;
  private final Runnable awaitSynced;
  private final Duration startTimeout;

  /**
   * Creates a launcher.
   *
   * @param awaitSynced blocks until {@code store} has been compared with Docker's list
   * @param startTimeout the value of {@code --runtime-request-timeout}
   */
  public ExecLauncher(
      StateStore store, Cgroups cgroups, Runnable awaitSynced, Duration startTimeout) {
    this.store = store;
    this.cgroups = cgroups;
    this.awaitSynced = awaitSynced;
    this.startTimeout = startTimeout;
  }

  /**
   * Schedules the deletion of the files of an earlier server's execs. Its ExecSync commands are
   * killed, as after any other cancellation: their calls ended with that server.
   */
  public void scheduleCleanup() {
    Runnable cleanUp =
        () -> store.listContainers().stream().filter(Container::isRunning).forEach(this::cleanUp);
    for (Duration delay : CLEANUP_DELAYS) {
      Future<?> _ = TaskExecutors.schedule(delay, () -> TaskExecutors.BLOCKING.execute(cleanUp));
    }
  }

  /** The record of a running container is enough for an exec, so only other IDs wait for Docker. */
  Container getRunningContainerOrThrow(String id) {
    ExecRequestValidator.validateId("container_id", id);
    if (store
        .findContainer(id)
        .filter(found -> found.id().equals(id) && found.isRunning())
        .isEmpty()) {
      awaitSynced.run();
    }
    return store.getRunningContainerOrThrow(id);
  }

  /**
   * Begins to start a command, without blocking. The caller must connect to the result.
   *
   * @param killable whether the command gets the tag that {@link ExecProcess#killTree} needs
   */
  ExecProcess launch(Container container, ExecSpec spec, boolean killable) {
    ExecProcess process = new ExecProcess(container, createProcessTree(container), spec);
    TaskExecutors.BLOCKING.execute(() -> process.run(reaper, targets, killable, startTimeout));
    return process;
  }

  private ExecProcessTree createProcessTree(Container container) {
    return new ExecProcessTree(cgroups, container.id(), container.process().getPid());
  }

  private void cleanUp(Container container) {
    try {
      Optional<Bundle> bundle = Bundle.find(container.id(), container.process().getPid());
      if (bundle.isEmpty()) {
        return;
      }
      for (ExecFiles files : ExecFiles.listAbandoned(bundle.get().getDirectory())) {
        if (files.tag() != null) {
          LOG.info("killing an ExecSync command that the previous server left in {}", container);
          createProcessTree(container).killAll(null, files.tag());
        }
        files.close();
      }
    } catch (IOException e) {
      LOG.warn("clean up the execs in {}: {}", container, e.getMessage());
    }
  }
}
