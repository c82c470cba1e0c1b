package io.dockline.shim.events;

import static io.dockline.api.v1.ContainerEventType.CONTAINER_CREATED_EVENT;
import static io.dockline.api.v1.ContainerEventType.CONTAINER_DELETED_EVENT;
import static io.dockline.api.v1.ContainerEventType.CONTAINER_STARTED_EVENT;
import static io.dockline.api.v1.ContainerEventType.CONTAINER_STOPPED_EVENT;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.dockline.api.v1.ContainerEventResponse;
import io.dockline.api.v1.ContainerEventType;
import io.dockline.api.v1.ContainerState;
import io.dockline.shim.state.Container;
import io.dockline.shim.state.Entry;
import io.dockline.shim.state.Sandbox;
import io.dockline.shim.state.StateStore;
import io.dockline.shim.util.CriException;
import io.dockline.shim.util.CriException.Code;
import io.dockline.shim.util.Timestamps;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/** GetContainerEvents: turns the store's changes into events for its subscribers. Thread-safe. */
public final class EventService implements StateStore.Listener {
  /** Holds the events of 250 pods of 3 containers that all start and exit at once. */
  static final int MAX_QUEUED_EVENTS = 4096;

  static final int MAX_SUBSCRIBERS = 64;

  private static final class Subscriber {
    final BlockingQueue<ContainerEventResponse> queue =
        new LinkedBlockingQueue<>(MAX_QUEUED_EVENTS);
    final Thread thread = Thread.currentThread();
    volatile boolean overrun;
  }

  private final StateStore store;
  private final List<Subscriber> subscribers = new CopyOnWriteArrayList<>();

  @GuardedBy("this")
  private long lastEventTime;

  public EventService(StateStore store) {
    this.store = store;
  }

  /** Delivers each new event until the thread is interrupted or {@code sink} falls behind. */
  public void getContainerEvents(Consumer<ContainerEventResponse> sink) {
    Subscriber subscriber = new Subscriber();
    synchronized (this) {
      if (subscribers.size() >= MAX_SUBSCRIBERS) {
        throw new CriException(
            Code.RESOURCE_EXHAUSTED,
            MAX_SUBSCRIBERS + "  clients are already subscribed to events");
      }
      subscribers.add(subscriber);
    }
    try {
      while (!subscriber.overrun) {
        sink.accept(subscriber.queue.take());
      }
    } catch (InterruptedException _) {
      Thread.currentThread().interrupt();
    } catch (CriException e) {
      if (!subscriber.overrun) {
        throw e;
      }
    } finally {
      synchronized (this) {
        subscribers.remove(subscriber);
      }
    }
    if (subscriber.overrun) {
      Thread.interrupted();
      throw new CriException(
          Code.RESOURCE_EXHAUSTED,
          "this client is more than " + MAX_QUEUED_EVENTS + " events behind");
    }
  }

  @Override
  public synchronized void onChange(@Nullable Entry before, @Nullable Entry after) {
    Entry entry = after == null ? before : after;
    if (entry == null || subscribers.isEmpty()) {
      return;
    }
    for (ContainerEventType type : getEventTypes(before, after)) {
      ContainerEventResponse event = buildEvent(entry, type);
      for (Subscriber subscriber : List.copyOf(subscribers)) {
        if (!subscriber.queue.offer(event)) {
          subscribers.remove(subscriber);
          subscriber.overrun = true;
          subscriber.queue.clear();
          // The thread may be blocked on a client that does not read.
          subscriber.thread.interrupt();
        }
      }
    }
  }

  /** One change can be several events, as when a process exits before the first inspect. */
  static List<ContainerEventType> getEventTypes(@Nullable Entry before, @Nullable Entry after) {
    List<ContainerEventType> types = new ArrayList<>();
    boolean wasStarted = isStarted(before);
    boolean isStarted = isStarted(after);
    boolean exited = hasExited(after) && !hasExited(before);
    if (before == null) {
      types.add(CONTAINER_CREATED_EVENT);
    }
    // No process ever ran in a container whose start failed, or that was lost before it.
    if (!wasStarted
        && (isStarted || (exited && after != null && after.process().getError().isEmpty()))) {
      types.add(CONTAINER_STARTED_EVENT);
    }
    if ((wasStarted && !isStarted) || exited) {
      types.add(CONTAINER_STOPPED_EVENT);
    }
    if (after == null) {
      types.add(CONTAINER_DELETED_EVENT);
    }
    return types;
  }

  private static boolean isStarted(@Nullable Entry entry) {
    return (entry instanceof Sandbox sandbox && sandbox.isReady())
        || (entry instanceof Container container && container.isRunning());
  }

  private static boolean hasExited(@Nullable Entry entry) {
    return entry instanceof Container container
        && container.state() == ContainerState.CONTAINER_EXITED;
  }

  /** Kubelet replaces its cached statuses of the whole pod with these, if the event is newer. */
  @GuardedBy("this")
  private ContainerEventResponse buildEvent(Entry entry, ContainerEventType type) {
    lastEventTime = Math.max(lastEventTime + 1, Timestamps.now());
    ContainerEventResponse.Builder event =
        ContainerEventResponse.newBuilder()
            .setContainerId(entry.id())
            .setContainerEventType(type)
            .setCreatedAt(lastEventTime);
    Entry pod =
        entry instanceof Container container ? store.getEntry(container.sandboxId()) : entry;
    if (pod instanceof Sandbox sandbox) {
      event.setPodSandboxStatus(sandbox.status());
      store
          .listContainersOf(sandbox)
          .forEach(member -> event.addContainersStatuses(member.status()));
    }
    return event.build();
  }
}
