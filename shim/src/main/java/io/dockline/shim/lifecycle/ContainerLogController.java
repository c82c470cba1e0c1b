package io.dockline.shim.lifecycle;

import io.dockline.shim.state.Container;
import io.dockline.shim.state.StateStore;
import io.dockline.shim.util.CriException;
import io.dockline.shim.util.KeyedLocks;
import io.dockline.shim.util.RateLimitedLogger;
import java.util.function.Consumer;
import java.util.function.Supplier;
import org.slf4j.LoggerFactory;

/**
 * Keeps a container's log copy consistent with its state. Each operation reads the state under the
 * container's log lock, so a follower cannot be created after the exit has released it.
 * Thread-safe.
 */
public final class ContainerLogController {
  private final RateLimitedLogger logger =
      new RateLimitedLogger(LoggerFactory.getLogger(ContainerLogController.class));
  private final KeyedLocks logLocks = new KeyedLocks();
  private final StateStore store;
  private final LogCopier copier;

  public ContainerLogController(StateStore store, LogCopier copier) {
    this.store = store;
    this.copier = copier;
  }

  /** Creates the CRI log of a container that is about to start, or throws. */
  public void open(String id) {
    try (KeyedLocks.Guard _ = logLocks.lockExclusive(id)) {
      if (store.getEntry(id) instanceof Container container && !container.hasExited()) {
        copier.follow(container);
      }
    }
  }

  /** Fails with FAILED_PRECONDITION unless the container is running. */
  public void reopen(String id) {
    try (KeyedLocks.Guard _ = logLocks.lockExclusive(id)) {
      copier.reopen(store.getRunningContainerOrThrow(id));
    }
  }

  /** Follows the log of a running container, or completes the log of an exited one. */
  public void resume(String id) {
    try (KeyedLocks.Guard _ = logLocks.lockExclusive(id)) {
      if (store.getEntry(id) instanceof Container container) {
        if (container.isRunning()) {
          runLoggingFailure(container, copier::follow);
        } else if (container.hasExited()) {
          runLoggingFailure(container, copier::finish);
        }
      }
    }
  }

  /** Completes the log before {@code recordExit} runs, so an EXITED status implies a full log. */
  <T> T finishThen(Container container, Supplier<T> recordExit) {
    try (KeyedLocks.Guard _ = logLocks.lockExclusive(container.id())) {
      // A stale inspect response must not recreate the state files of a removed container.
      if (store.getEntry(container.id()) != null) {
        runLoggingFailure(container, copier::finish);
      }
      return recordExit.get();
    }
  }

  /** Releases the log's resources, and runs {@code deleteEntry} before they can be reacquired. */
  public void releaseThen(Container container, Runnable deleteEntry) {
    try (KeyedLocks.Guard _ = logLocks.lockExclusive(container.id())) {
      copier.forget(container);
      deleteEntry.run();
    }
  }

  /** A failing log must not hide the state of its container. */
  private void runLoggingFailure(Container container, Consumer<Container> operation) {
    try {
      operation.accept(container);
    } catch (CriException e) {
      logger.warn("copy the log of " + container + ": " + e.getMessage());
    }
  }
}
