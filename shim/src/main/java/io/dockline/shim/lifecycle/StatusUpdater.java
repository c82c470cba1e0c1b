package io.dockline.shim.lifecycle;

import com.google.common.base.Ticker;
import io.dockline.shim.docker.ContainerClient;
import io.dockline.shim.docker.ContainerInspectResponse;
import io.dockline.shim.state.Container;
import io.dockline.shim.state.Entry;
import io.dockline.shim.state.ExitEvidence;
import io.dockline.shim.state.LifecycleEvent;
import io.dockline.shim.state.LifecycleEvent.Inspected;
import io.dockline.shim.state.LifecycleEvent.Missing;
import io.dockline.shim.state.LifecycleEvent.ProcessExited;
import io.dockline.shim.state.Sandbox;
import io.dockline.shim.state.StateStore;
import io.dockline.shim.util.CriException;
import io.dockline.shim.util.CriException.Code;
import io.dockline.shim.util.Timestamps;
import java.time.Duration;
import java.util.Map;
import java.util.Optional;
import java.util.OptionalInt;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Turns what Docker and the kernel report about an entry into state machine events. Where they
 * disagree about a process, the kernel is right. Thread-safe.
 *
 * <p>No lock is held during an inspect. Its response applies only to the version of the entry that
 * was current when it was sent, so a stale response never overwrites a newer change.
 */
public final class StatusUpdater implements StateStore.Listener {
  /**
   * How long Docker may go on reporting a dead process as running before its exit is recorded
   * without an exit code. Docker normally needs milliseconds, and an unknown code fails a Job.
   */
  static final Duration EXIT_REPORT_TIMEOUT = Duration.ofSeconds(6);

  private static final Duration KILL_TIMEOUT = Duration.ofSeconds(10);
  private static final Logger LOG = LoggerFactory.getLogger(StatusUpdater.class);

  private final Map<String, Integer> eventExitCodes = new ConcurrentHashMap<>();

  /** When Docker first reported each dead process as running, by {@link #ticker}. */
  private final Map<String, Long> unreportedExitTimes = new ConcurrentHashMap<>();

  private final StateStore store;
  private final ContainerClient docker;
  private final ProcessTable processes;
  private final ContainerLogController logs;
  private final OomTracker oomTracker;
  private final Ticker ticker;

  public StatusUpdater(
      StateStore store,
      ContainerClient docker,
      ProcessTable processes,
      ContainerLogController logs,
      OomTracker oomTracker,
      Ticker ticker) {
    this.store = store;
    this.docker = docker;
    this.processes = processes;
    this.logs = logs;
    this.oomTracker = oomTracker;
    this.ticker = ticker;
  }

  /** Inspects a listed entry and applies the response, repeating while the response is stale. */
  public void refresh(String id) {
    for (Entry entry = store.getEntry(id); entry != null; entry = store.getEntry(id)) {
      long sentAt = ticker.read();
      Optional<ContainerInspectResponse> response = docker.inspect(id);
      Optional<Entry> updated = applyInspect(entry, response, sentAt);
      if (updated.isPresent()) {
        if (updated.get() instanceof Container container && container.hasExited()) {
          response
              .filter(current -> current.state().isRunning())
              .ifPresent(_ -> killRerun(container));
        }
        return;
      }
    }
  }

  /** Records the exit that a stop or kill request has just caused. */
  public void refreshUntilExited(String id) {
    refresh(id);
    if (findRunning(id).isPresent()) {
      // Docker 20.10 can respond to a kill before it has recorded the exit.
      docker.awaitExit(id);
      refresh(id);
    }
    Optional<Entry> survivor = findRunning(id);
    if (survivor.isPresent()) {
      // Docker has lost track of the process, and so has not signalled it.
      if (!processes.kill(survivor.get(), KILL_TIMEOUT) && processes.isAlive(survivor.get())) {
        throw new CriException(
            Code.DEADLINE_EXCEEDED,
            "PID %d did not exit within %ds of SIGKILL"
                .formatted(survivor.get().process().getPid(), KILL_TIMEOUT.toSeconds()));
      }
      recordProcessExit(id);
    }
  }

  /** Records that the kernel shows an entry's process as gone, without waiting for Docker. */
  public void recordProcessExit(String id) {
    Entry entry = store.getEntry(id);
    while (entry != null
        && apply(entry, new ProcessExited(collectEvidence(entry), Timestamps.now())).isEmpty()) {
      entry = store.getEntry(id);
    }
  }

  /** Whether Docker has reported the entry's process as running although it is dead. */
  public boolean hasUnreportedExit(String id) {
    return unreportedExitTimes.containsKey(id);
  }

  /** Keeps the exit code of a {@code die} event, in case a restart or a removal erases Docker's. */
  public void recordDieEvent(String id, int exitCode) {
    if (store.getEntry(id) instanceof Container container && !container.hasExited()) {
      eventExitCodes.putIfAbsent(id, exitCode);
    }
  }

  private Optional<Entry> applyInspect(
      Entry entry, Optional<ContainerInspectResponse> response, long sentAt) {
    boolean dockerReportsRunning =
        response.filter(current -> current.state().isRunning()).isPresent();
    boolean alive = entry.isRunning() && processes.isAlive(entry);
    if (alive
        && (!dockerReportsRunning
            || response.orElseThrow().state().isRerunOf(entry.process().getStartedAt()))) {
      // Docker's response would end a process that the kernel shows as running.
      return Optional.of(entry);
    }
    ExitEvidence evidence =
        dockerReportsRunning && (alive || !entry.isRunning())
            ? ExitEvidence.NONE
            : collectEvidence(entry);
    long now = Timestamps.now();
    if (response.isEmpty()) {
      return apply(entry, new Missing(evidence, now));
    }
    Optional<Entry> updated = apply(entry, new Inspected(response.get(), evidence, now));
    if (entry.isRunning() && !alive && updated.filter(Entry::isRunning).isPresent()) {
      long firstReportedAt = unreportedExitTimes.computeIfAbsent(entry.id(), _ -> ticker.read());
      if (sentAt - firstReportedAt >= EXIT_REPORT_TIMEOUT.toNanos()) {
        return apply(updated.get(), new ProcessExited(evidence, now));
      }
    }
    return updated;
  }

  /** Applies {@code event} to this version of the entry. Returns empty if the version is stale. */
  private Optional<Entry> apply(Entry entry, LifecycleEvent event) {
    Supplier<Optional<Entry>> transition =
        () -> store.transition(entry.id(), entry.version(), event);
    Entry next = entry.apply(event);
    boolean exits = next.hasExited() && !entry.hasExited();
    Optional<Entry> updated =
        exits && next instanceof Container container
            ? logs.finishThen(container, transition)
            : transition.get();
    if (updated.isEmpty()) {
      return updated;
    }
    if (exits && entry instanceof Container) {
      LOG.info("{} exited with code {}", entry, next.process().getExitCode());
    } else if (exits && entry instanceof Sandbox sandbox && sandbox.isReady()) {
      LOG.warn("{} lost its pause container", sandbox);
    } else if (next.isRunning()) {
      logs.resume(entry.id());
    }
    return updated;
  }

  private ExitEvidence collectEvidence(Entry entry) {
    if (!(entry instanceof Container container)) {
      return ExitEvidence.NONE;
    }
    Integer exitCode = eventExitCodes.get(entry.id());
    return new ExitEvidence(
        exitCode == null ? OptionalInt.empty() : OptionalInt.of(exitCode),
        oomTracker.getLastEventTime(entry.id()),
        oomTracker.hasCgroupOomKill(container));
  }

  /**
   * Kubelet runs a successor of an exited container, so the container must not run as well. If its
   * process is in fact dead, the request makes Docker notice that.
   */
  private void killRerun(Container container) {
    LOG.warn("killing {}, which has exited but is running according to Docker", container);
    docker.kill(container.id());
  }

  private Optional<Entry> findRunning(String id) {
    return Optional.ofNullable(store.getEntry(id)).filter(Entry::isRunning);
  }

  @Override
  public void onChange(@Nullable Entry before, @Nullable Entry after) {
    if (before != null && (after == null || after.hasExited())) {
      eventExitCodes.remove(before.id());
      unreportedExitTimes.remove(before.id());
    }
  }
}
