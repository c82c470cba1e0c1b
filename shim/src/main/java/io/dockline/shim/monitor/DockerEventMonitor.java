package io.dockline.shim.monitor;

import com.google.common.primitives.Ints;
import io.dockline.shim.docker.ContainerApi;
import io.dockline.shim.docker.DockerEngine;
import io.dockline.shim.docker.DockerEvent;
import io.dockline.shim.lifecycle.OomTracker;
import io.dockline.shim.lifecycle.StatusUpdater;
import io.dockline.shim.persistence.format.Process;
import io.dockline.shim.persistence.format.SandboxRecord.Phase;
import io.dockline.shim.state.Container;
import io.dockline.shim.state.Entry;
import io.dockline.shim.state.Sandbox;
import io.dockline.shim.state.StateStore;
import io.dockline.shim.util.TaskExecutors;
import java.time.Duration;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import java.util.function.Consumer;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Reads Docker's events, and requests a refresh for each that the store does not reflect. */
public final class DockerEventMonitor {
  private static final Logger LOG = LoggerFactory.getLogger(DockerEventMonitor.class);

  /** Most events are caused by an RPC, which has recorded their effect after this delay. */
  private static final Duration OWN_EVENT_DELAY = Duration.ofMillis(250);

  /** An open event stream. {@code ended} completes normally, also when the stream breaks. */
  record Subscription(Future<Boolean> established, Future<?> ended) implements AutoCloseable {
    @Override
    public void close() {
      ended.cancel(/* mayInterruptIfRunning= */ true);
    }
  }

  private final ContainerApi docker;
  private final DockerEngine engine;
  private final StateStore store;
  private final StatusUpdater statusUpdater;
  private final OomTracker oomTracker;
  private final RefreshQueue refreshQueue;
  private final Consumer<DockerEvent> imageListener;

  /** {@code imageListener} runs on the thread that reads the stream, so it must not block. */
  public DockerEventMonitor(
      ContainerApi docker,
      DockerEngine engine,
      StateStore store,
      StatusUpdater statusUpdater,
      OomTracker oomTracker,
      RefreshQueue refreshQueue,
      Consumer<DockerEvent> imageListener) {
    this.docker = docker;
    this.engine = engine;
    this.store = store;
    this.statusUpdater = statusUpdater;
    this.oomTracker = oomTracker;
    this.refreshQueue = refreshQueue;
    this.imageListener = imageListener;
  }

  Subscription subscribe() {
    CompletableFuture<Boolean> established = new CompletableFuture<>();
    FutureTask<Boolean> reader = new FutureTask<>(() -> readEvents(established), true);
    TaskExecutors.VIRTUAL.execute(reader);
    return new Subscription(established, reader);
  }

  private void readEvents(CompletableFuture<Boolean> established) {
    try {
      docker.streamEvents(() -> established.complete(true), this::onEvent);
    } catch (RuntimeException e) {
      established.completeExceptionally(e);
      LOG.debug("Docker's event stream broke: {}", e.toString());
    }
  }

  private void onEvent(DockerEvent event) {
    if (event.type().equals("image")) {
      imageListener.accept(event);
      return;
    }
    if (event.type().equals("daemon")) {
      // A reload can register or remove runtimes, the wrapper included.
      TaskExecutors.VIRTUAL.execute(engine::refresh);
      return;
    }
    String id = event.actor().id();
    boolean urgent =
        switch (event.action()) {
          case "oom" -> {
            oomTracker.recordOomEvent(id, event.timeNano());
            yield true;
          }
          case "die" -> {
            Optional.ofNullable(Ints.tryParse(event.actor().attributes().exitCode()))
                .ifPresent(exitCode -> statusUpdater.recordDieEvent(id, exitCode));
            yield !isBeingStopped(id);
          }
          default -> false;
        };
    if (urgent) {
      refreshUnlessRecorded(event);
    } else {
      Future<?> _ = TaskExecutors.schedule(OWN_EVENT_DELAY, () -> refreshUnlessRecorded(event));
    }
  }

  private boolean isBeingStopped(String id) {
    return switch (store.getEntry(id)) {
      case Container container -> container.record().getStopRequested();
      case Sandbox sandbox -> sandbox.phase() == Phase.STOPPING || sandbox.phase() == Phase.STOPPED;
      case null -> false;
    };
  }

  private void refreshUnlessRecorded(DockerEvent event) {
    String name = event.actor().attributes().name();
    Entry entry = store.getEntry(event.actor().id());
    boolean needsRefresh =
        entry == null
            ? !event.action().equals("destroy") && refreshQueue.isRelevant(name)
            : switch (event.action()) {
              case "create" -> false;
              case "start" -> !entry.isRunning();
              case "die" -> !entry.hasExited() || isWaitingForExitCode(entry);
              case "destroy" -> !entry.hasExited();
              default -> true;
            };
    if (needsRefresh) {
      refreshQueue.enqueue(event.actor().id(), name);
    }
  }

  private static boolean isWaitingForExitCode(Entry entry) {
    return entry instanceof Container
        && entry.process().getExitKind() == Process.ExitKind.CODE_UNKNOWN;
  }
}
