package io.dockline.shim.state;

import com.google.errorprone.annotations.CanIgnoreReturnValue;
import io.dockline.api.v1.ContainerFilter;
import io.dockline.api.v1.PodSandboxFilter;
import io.dockline.shim.persistence.StateDirectory;
import io.dockline.shim.util.CriException;
import io.dockline.shim.util.CriException.Code;
import io.dockline.shim.util.EncodedListResponse;
import io.dockline.shim.util.KeyedLocks;
import io.dockline.shim.util.Timestamps;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.CopyOnWriteArrayList;
import org.jspecify.annotations.Nullable;

/**
 * The one store of sandboxes and containers. Thread-safe.
 *
 * <p>Reads come from memory and never block on I/O. The {@code find} and {@code OrThrow} methods
 * accept a unique ID prefix. An entry changes only through {@link #transition}, which writes the
 * state directory first and memory second. A transition is visible even if the disk rejects it, and
 * is written later, so a full disk causes no wrong response and blocks no teardown.
 */
public final class StateStore {
  /** The {@code expectedVersion} of an event that is valid for whichever version is current. */
  public static final long ANY_VERSION = -1;

  /** Receives every change once, in order, after reads can see it. */
  public interface Listener {
    /**
     * Must not block: all other changes wait for it.
     *
     * @param before null for a new entry
     * @param after null for a deleted entry
     */
    void onChange(@Nullable Entry before, @Nullable Entry after);
  }

  /** Kubelet selects a pod's entries by this label. */
  private static final String POD_UID_LABEL = "io.kubernetes.pod.uid";

  private static final int ID_LENGTH = 64;

  private final EntryTable<Sandbox> sandboxes =
      new EntryTable<>(
          "sandbox", "pod_sandbox_id", sandbox -> List.of(sandbox.podUid(), getUidLabel(sandbox)));
  private final EntryTable<Container> containers =
      new EntryTable<>(
          "container",
          "container_id",
          container -> List.of(container.podUid(), getUidLabel(container), container.sandboxId()));
  private final List<Listener> listeners = new CopyOnWriteArrayList<>();
  private final KeyedLocks recordLocks = new KeyedLocks();
  private final RecordWriter writer;

  /** Loads the records in {@code directory}. Listeners are not told about those. */
  public StateStore(StateDirectory directory) throws IOException {
    writer = new RecordWriter(directory);
    directory.load().forEach((id, stored) -> publish(Entry.of(id, stored)));
  }

  public void addListener(Listener listener) {
    listeners.add(listener);
  }

  /** Persists {@code entry} without listing it, before an action that a crash could interrupt. */
  public void persistIntent(Entry entry) {
    try (KeyedLocks.Guard _ = recordLocks.lockExclusive(entry.id())) {
      writer.writeOrThrow(entry);
    }
  }

  /** Persists and lists a new entry, or throws and does neither. */
  public void create(Entry entry) {
    try (KeyedLocks.Guard _ = recordLocks.lockExclusive(entry.id())) {
      writer.writeOrThrow(entry);
      publish(entry);
    }
  }

  /** Lists a new entry for something that already exists, even if the disk rejects its record. */
  public void register(Entry entry) {
    try (KeyedLocks.Guard _ = recordLocks.lockExclusive(entry.id())) {
      writer.writeOrMarkDirty(entry);
      publish(entry);
    }
  }

  /**
   * Applies {@code event} to an entry. Returns the resulting entry, or empty if {@code id} is not
   * listed or its version is not {@code expectedVersion}.
   */
  @CanIgnoreReturnValue
  public Optional<Entry> transition(String id, long expectedVersion, LifecycleEvent event) {
    try (KeyedLocks.Guard _ = recordLocks.lockExclusive(id)) {
      Entry current = getEntry(id);
      if (current == null
          || (expectedVersion != ANY_VERSION && current.version() != expectedVersion)) {
        return Optional.empty();
      }
      Entry next = current.apply(event);
      if (next.version() != current.version()) {
        if (!next.toStored().equals(current.toStored())) {
          writer.writeOrMarkDirty(next);
        }
        publish(next);
      }
      return Optional.of(next);
    }
  }

  /** Deletes the state files of {@code id}, and then unlists it. */
  public void delete(String id) {
    try (KeyedLocks.Guard _ = recordLocks.lockExclusive(id)) {
      writer.delete(id);
      unpublish(id);
    }
  }

  /** Retries the writes that the disk has rejected. */
  public void rewriteDirtyRecords() {
    writer.listDirtyIds().forEach(this::rewriteRecord);
  }

  /** Writes the records whose files something else has deleted. */
  public void rewriteLostRecords() {
    for (Entry entry : listEntries()) {
      if (!writer.exists(entry)) {
        rewriteRecord(entry.id());
      }
    }
  }

  private void rewriteRecord(String id) {
    try (KeyedLocks.Guard _ = recordLocks.lockExclusive(id)) {
      Entry entry = getEntry(id);
      if (entry != null) {
        writer.writeOrMarkDirty(entry);
      }
    }
  }

  private synchronized void publish(Entry entry) {
    Entry before =
        switch (entry) {
          case Sandbox sandbox -> sandboxes.put(sandbox);
          case Container container -> containers.put(container);
        };
    listeners.forEach(listener -> listener.onChange(before, entry));
  }

  private synchronized void unpublish(String id) {
    Entry before = getEntry(id);
    if (before != null) {
      sandboxes.remove(id);
      containers.remove(id);
      listeners.forEach(listener -> listener.onChange(before, null));
    }
  }

  /** Returns the sandbox or container with the full ID {@code id}. */
  public @Nullable Entry getEntry(String id) {
    Entry sandbox = sandboxes.get(id);
    return sandbox != null ? sandbox : containers.get(id);
  }

  public List<Entry> listEntries() {
    List<Entry> entries = new ArrayList<>(listSandboxes());
    entries.addAll(listContainers());
    return entries;
  }

  public Optional<Sandbox> findSandbox(String id) {
    return sandboxes.findByPrefix(id);
  }

  public Optional<Sandbox> findSandboxByName(String name) {
    return sandboxes.findByName(name);
  }

  public Sandbox getSandboxOrThrow(String id) {
    return sandboxes.getByPrefixOrThrow(id);
  }

  public Sandbox getReadySandboxOrThrow(String id) {
    Sandbox sandbox = getSandboxOrThrow(id);
    if (!sandbox.isReady()) {
      throw new CriException(
          Code.FAILED_PRECONDITION,
          "%s is not ready: state is %s".formatted(sandbox, sandbox.state()));
    }
    return sandbox;
  }

  public List<Sandbox> listSandboxes() {
    return sandboxes.listByPrefix("");
  }

  public List<Sandbox> listSandboxes(PodSandboxFilter filter) {
    Map<String, String> selector = filter.getLabelSelectorMap();
    List<Sandbox> matches = new ArrayList<>();
    for (Sandbox sandbox : sandboxes.listCandidates(filter.getId(), selector.get(POD_UID_LABEL))) {
      if ((!filter.hasState() || filter.getState().getState() == sandbox.state())
          && sandbox.hasLabels(selector)) {
        matches.add(sandbox);
      }
    }
    return matches;
  }

  public EncodedListResponse listEncoded(PodSandboxFilter filter) {
    return filter.getSerializedSize() == 0
        ? sandboxes.encodeAll()
        : EntryTable.encode(listSandboxes(filter));
  }

  public Optional<Container> findContainer(String id) {
    return containers.findByPrefix(id);
  }

  public Optional<Container> findContainerByName(String name) {
    return containers.findByName(name);
  }

  public Container getContainerOrThrow(String id) {
    return containers.getByPrefixOrThrow(id);
  }

  public Container getRunningContainerOrThrow(String id) {
    Container container = getContainerOrThrow(id);
    if (!container.isRunning()) {
      throw new CriException(
          Code.FAILED_PRECONDITION,
          "%s is not running: state is %s".formatted(container, container.state()));
    }
    return container;
  }

  public List<Container> listContainers() {
    return containers.listByPrefix("");
  }

  public List<Container> listContainersOf(Sandbox sandbox) {
    return listContainers(ContainerFilter.newBuilder().setPodSandboxId(sandbox.id()).build());
  }

  public List<Container> listContainers(ContainerFilter filter) {
    Map<String, String> selector = filter.getLabelSelectorMap();
    String sandboxId = filter.getPodSandboxId();
    String podKey = sandboxId.length() == ID_LENGTH ? sandboxId : selector.get(POD_UID_LABEL);
    List<Container> matches = new ArrayList<>();
    for (Container container : containers.listCandidates(filter.getId(), podKey)) {
      if (container.sandboxId().startsWith(sandboxId)
          && (!filter.hasState() || filter.getState().getState() == container.state())
          && container.hasLabels(selector)) {
        matches.add(container);
      }
    }
    return matches;
  }

  public EncodedListResponse listEncoded(ContainerFilter filter) {
    return filter.getSerializedSize() == 0
        ? containers.encodeAll()
        : EntryTable.encode(listContainers(filter));
  }

  /**
   * Returns the creation time for a pod's next sandbox or container. Kubelet orders attempts by it,
   * so it increases even if the wall clock steps back.
   */
  public long getNextCreationTime(String podUid) {
    long time = Timestamps.now();
    for (EntryTable<?> table : List.of(sandboxes, containers)) {
      for (Entry other : table.listByPodKey(podUid)) {
        time = Math.max(time, other.createdAt() + 1);
      }
    }
    return time;
  }

  private static String getUidLabel(Entry entry) {
    return entry.labels().getOrDefault(POD_UID_LABEL, "");
  }
}
