package io.dockline.shim.monitor;

import com.google.common.util.concurrent.Uninterruptibles;
import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.dockline.shim.docker.ContainerClient;
import io.dockline.shim.lifecycle.ContainerDiscovery;
import io.dockline.shim.lifecycle.LifecycleLocks;
import io.dockline.shim.lifecycle.StatusUpdater;
import io.dockline.shim.spec.DockerNames;
import io.dockline.shim.state.StateStore;
import io.dockline.shim.util.CriException;
import io.dockline.shim.util.CriException.Code;
import io.dockline.shim.util.KeyedLocks;
import io.dockline.shim.util.RateLimitedLogger;
import io.dockline.shim.util.TaskExecutors;
import io.dockline.shim.util.Text;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Semaphore;
import java.util.function.Predicate;
import org.slf4j.LoggerFactory;

/**
 * Refreshes or discovers containers in the background, each on its own thread, so that one on which
 * Docker hangs delays no other. Requests that arrive during a refresh are coalesced into one more.
 * Thread-safe.
 */
public final class RefreshQueue {
  /** The concurrency of {@link #refreshAll}, not counting refreshes that hang. */
  private static final int BATCH_CONCURRENCY = 8;

  private final RateLimitedLogger logger =
      new RateLimitedLogger(LoggerFactory.getLogger(RefreshQueue.class));
  private final StateStore store;
  private final LifecycleLocks locks;
  private final ContainerClient docker;
  private final StatusUpdater statusUpdater;
  private final ContainerDiscovery discovery;
  private final Predicate<String> isOrphanedProbe;

  /** For each ID that is being refreshed, the callbacks that wait for its next refresh. */
  @GuardedBy("this")
  private final Map<String, List<Runnable>> pendingCallbacks = new HashMap<>();

  private final Map<String, String> failedNamesById = new ConcurrentHashMap<>();

  /** {@code isOrphanedProbe} tests whether a Docker name is that of a leaked image probe. */
  public RefreshQueue(
      StateStore store,
      LifecycleLocks locks,
      ContainerClient docker,
      StatusUpdater statusUpdater,
      ContainerDiscovery discovery,
      Predicate<String> isOrphanedProbe) {
    this.store = store;
    this.locks = locks;
    this.docker = docker;
    this.statusUpdater = statusUpdater;
    this.discovery = discovery;
    this.isOrphanedProbe = isOrphanedProbe;
  }

  /** Whether an unlisted container with this Docker name could be dockline's. */
  boolean isRelevant(String name) {
    return name.startsWith(DockerNames.PREFIX) || isOrphanedProbe.test(name);
  }

  void enqueue(String id, String name) {
    enqueue(id, name, () -> {});
  }

  /**
   * Refreshes the containers in {@code namesById}. Returns when each refresh has finished or is
   * considered hung, which is when none finishes for {@code stallTimeout}.
   */
  void refreshAll(Map<String, String> namesById, Duration stallTimeout) {
    Semaphore permits = new Semaphore(BATCH_CONCURRENCY);
    int extraPermits = 0;
    for (Map.Entry<String, String> container : namesById.entrySet()) {
      if (!Uninterruptibles.tryAcquireUninterruptibly(permits, stallTimeout)) {
        extraPermits++;
      }
      enqueue(container.getKey(), container.getValue(), permits::release);
    }
    for (int i = 0; i < BATCH_CONCURRENCY + extraPermits; i++) {
      if (!Uninterruptibles.tryAcquireUninterruptibly(permits, stallTimeout.multipliedBy(2))) {
        return;
      }
    }
  }

  void retryFailed() {
    failedNamesById.forEach(this::enqueue);
  }

  private void enqueue(String id, String name, Runnable onDone) {
    synchronized (this) {
      List<Runnable> pending = pendingCallbacks.get(id);
      if (pending != null) {
        pending.add(onDone);
        return;
      }
      pendingCallbacks.put(id, new ArrayList<>(List.of(onDone)));
    }
    TaskExecutors.BLOCKING.execute(
        () -> {
          for (List<Runnable> callbacks = takeCallbacks(id);
              !callbacks.isEmpty();
              callbacks = takeCallbacks(id)) {
            refresh(id, name);
            callbacks.forEach(Runnable::run);
          }
        });
  }

  /** Returns the callbacks that the next refresh serves. If there are none, {@code id} is idle. */
  private synchronized List<Runnable> takeCallbacks(String id) {
    List<Runnable> pending = pendingCallbacks.remove(id);
    if (pending == null || pending.isEmpty()) {
      return List.of();
    }
    pendingCallbacks.put(id, new ArrayList<>());
    return pending;
  }

  private void refresh(String id, String name) {
    failedNamesById.remove(id);
    try {
      if (store.getEntry(id) != null) {
        statusUpdater.refresh(id);
        discovery.repeatAdoption(id);
      } else if (isOrphanedProbe.test(name)) {
        docker.remove(id);
      } else {
        try (KeyedLocks.Guard _ = locks.lockName(name)) {
          discovery.discover(id);
        }
      }
    } catch (RuntimeException e) {
      failedNamesById.put(id, name);
      // DockerHealthMonitor reports a lost connection.
      if (!(e instanceof CriException failure && failure.code() == Code.UNAVAILABLE)) {
        logger.warn("inspect " + Text.shortenId(id) + " (" + name + "): " + e);
      }
    }
  }
}
