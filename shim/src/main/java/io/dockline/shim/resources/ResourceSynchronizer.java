package io.dockline.shim.resources;

import com.google.common.collect.Comparators;
import com.google.errorprone.annotations.CanIgnoreReturnValue;
import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.dockline.api.v1.LinuxContainerResources;
import io.dockline.shim.docker.ContainerClient;
import io.dockline.shim.docker.ContainerInspectResponse;
import io.dockline.shim.lifecycle.LifecycleLocks;
import io.dockline.shim.spec.ResourceTranslator;
import io.dockline.shim.state.Container;
import io.dockline.shim.state.LifecycleEvent;
import io.dockline.shim.state.StateStore;
import io.dockline.shim.util.CriException;
import io.dockline.shim.util.CriException.Code;
import io.dockline.shim.util.KeyedLocks;
import io.dockline.shim.util.RateLimitedLogger;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.Optional;
import java.util.Queue;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.jspecify.annotations.Nullable;
import org.slf4j.LoggerFactory;

/**
 * Sends a container's recorded limits to Docker, and through it to the OCI runtime, after an update
 * has written the cgroup. Thread-safe.
 *
 * <p>Docker's update rewrites the cgroup, so a request with older limits must never overlap a newer
 * write. Each request therefore has the current record, and holds the container's lock. One that
 * outlives the lock, through a timeout or a crash, is <em>outstanding</em>: no write follows it
 * until Docker has responded to a later request.
 */
final class ResourceSynchronizer {
  /** Updates within this time share one request. */
  private static final Duration SYNC_DELAY = Duration.ofSeconds(1);

  private static final Duration MAX_RETRY_DELAY = Duration.ofSeconds(30);

  /** Each request runs the OCI runtime, and kubelet may update every container at once. */
  private static final int MAX_CONCURRENT_SYNCS = 2;

  private record Attempt(String id, Duration delay) {}

  private final RateLimitedLogger logger =
      new RateLimitedLogger(LoggerFactory.getLogger(ResourceSynchronizer.class));
  private final Set<String> scheduledIds = ConcurrentHashMap.newKeySet();
  private final Set<String> outstandingIds = ConcurrentHashMap.newKeySet();
  private final StateStore store;
  private final LifecycleLocks locks;
  private final ContainerClient docker;
  private final CgroupEnforcer enforcer;
  private final Scheduler scheduler;

  @GuardedBy("this")
  private final Queue<Attempt> dueAttempts = new ArrayDeque<>();

  @GuardedBy("this")
  private int workerCount;

  ResourceSynchronizer(
      StateStore store,
      LifecycleLocks locks,
      ContainerClient docker,
      CgroupEnforcer enforcer,
      Scheduler scheduler) {
    this.store = store;
    this.locks = locks;
    this.docker = docker;
    this.enforcer = enforcer;
    this.scheduler = scheduler;
  }

  /** Schedules the syncs that an earlier process did not finish. */
  void resume() {
    for (Container container : store.listContainers()) {
      if (container.record().getResourcesUnsynced()) {
        outstandingIds.add(container.id());
        scheduleIfUnsynced(container.id());
      }
    }
  }

  /** The caller holds the container's lock, or no request is being served yet. */
  void scheduleIfUnsynced(String id) {
    if (findUnsynced(id).isPresent() && scheduledIds.add(id)) {
      schedule(new Attempt(id, SYNC_DELAY));
    }
  }

  /**
   * Returns once no earlier request can still rewrite the cgroup. The caller holds the container's
   * lock.
   */
  void awaitOutstandingRequest(String id) {
    if (outstandingIds.contains(id)) {
      try {
        flush(id);
      } catch (CriException e) {
        if (e.code() == Code.DEADLINE_EXCEEDED) {
          throw e.withContext("wait for Docker to finish an earlier update");
        }
        // dockerd has responded or exited, and its exit cancels its requests to containerd.
        outstandingIds.remove(id);
      }
    }
  }

  /**
   * Syncs now. The OCI runtime rolls a failed update back to its own record, which must be current
   * by then. The caller holds the container's lock.
   */
  void flush(String id) {
    if (findUnsynced(id).isPresent()) {
      sync(id, docker.inspect(id));
    }
  }

  /**
   * Sends the change from {@code current} to {@code next}. Returns false if Docker has discarded a
   * limit. The caller holds the container's lock.
   */
  @CanIgnoreReturnValue
  boolean send(Container container, LinuxContainerResources current, LinuxContainerResources next) {
    try {
      if (container.isRunning() && ResourceTranslator.isBelowDockerMinimum(next)) {
        enforcer
            .findCgroup(container)
            .ifPresent(cgroup -> RuntimeUpdater.update(container, cgroup.getCgroup(), next));
        return docker.update(container.id(), ResourceTranslator.toUpdateWithoutMemory(next));
      }
      return docker.update(container.id(), ResourceTranslator.toUpdate(current, next));
    } catch (CriException e) {
      if (e.code() == Code.DEADLINE_EXCEEDED) {
        outstandingIds.add(container.id());
      }
      throw e;
    }
  }

  private void sync(String id, Optional<ContainerInspectResponse> response) {
    Container container = findUnsynced(id).orElse(null);
    if (container != null && response.isPresent()) {
      LinuxContainerResources recorded = container.resources();
      LinuxContainerResources inDocker =
          response.get().hasDetails()
              ? ResourceTranslator.applyInspectedLimits(recorded, response.get().hostConfig())
              : recorded;
      // A crash may have interrupted an update, and a failure makes the OCI runtime roll back.
      boolean mayDiffer = true;
      try {
        send(container, inDocker, recorded);
        mayDiffer = outstandingIds.contains(id);
      } finally {
        if (mayDiffer) {
          enforcer.restoreRecordedLimits(container);
        }
        enforcer.enforceOrWarn(id);
      }
    }
    outstandingIds.remove(id);
    store.transition(id, StateStore.ANY_VERSION, new LifecycleEvent.ResourcesSynced());
  }

  private void schedule(Attempt attempt) {
    scheduler.schedule(attempt.delay, () -> enqueue(attempt));
  }

  private void enqueue(Attempt attempt) {
    synchronized (this) {
      dueAttempts.add(attempt);
      if (workerCount == MAX_CONCURRENT_SYNCS) {
        return;
      }
      workerCount++;
    }
    for (Attempt next = takeAttempt(); next != null; next = takeAttempt()) {
      run(next);
    }
  }

  /** Returns null, and ends the calling worker, if no attempt is due. */
  private synchronized @Nullable Attempt takeAttempt() {
    Attempt attempt = dueAttempts.poll();
    if (attempt == null) {
      workerCount--;
    }
    return attempt;
  }

  private void run(Attempt attempt) {
    String id = attempt.id;
    try {
      // No lock is held yet, so a dockerd that hangs here delays no update.
      Optional<ContainerInspectResponse> response = docker.inspect(id);
      try (KeyedLocks.Guard _ = locks.lockContainer(id);
          KeyedLocks.Guard _ = enforcer.suspend(id)) {
        sync(id, response);
        scheduledIds.remove(id);
      }
    } catch (RuntimeException e) {
      findUnsynced(id)
          .ifPresent(
              container ->
                  logger.warn("send the limits of " + container + " to Docker: " + e.getMessage()));
      schedule(new Attempt(id, Comparators.min(attempt.delay.multipliedBy(2), MAX_RETRY_DELAY)));
    }
  }

  private Optional<Container> findUnsynced(String id) {
    return store.findContainer(id).filter(container -> container.record().getResourcesUnsynced());
  }
}
