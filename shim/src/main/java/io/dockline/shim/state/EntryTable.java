package io.dockline.shim.state;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import com.google.protobuf.ByteString;
import io.dockline.shim.util.CriException;
import io.dockline.shim.util.CriException.Code;
import io.dockline.shim.util.EncodedListResponse;
import io.dockline.shim.util.Text;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.NavigableMap;
import java.util.Optional;
import java.util.TreeMap;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/** The entries of one type, indexed by ID, name and pod, with cached full lists. Thread-safe. */
final class EntryTable<E extends Entry> {
  private final String typeName;
  private final String idField;
  private final Function<E, List<String>> podKeys;

  @GuardedBy("this")
  private final NavigableMap<String, E> byId = new TreeMap<>();

  @GuardedBy("this")
  private final Map<String, E> byName = new HashMap<>();

  @GuardedBy("this")
  private final Map<String, NavigableMap<String, E>> byPodKey = new HashMap<>();

  @GuardedBy("this")
  private @Nullable List<E> cachedList;

  @GuardedBy("this")
  private @Nullable EncodedListResponse cachedResponse;

  /**
   * Creates an empty table.
   *
   * @param idField the request field that carries an ID of this type, for error messages
   * @param podKeys returns the keys under which {@link #listByPodKey} finds an entry
   */
  EntryTable(String typeName, String idField, Function<E, List<String>> podKeys) {
    this.typeName = typeName;
    this.idField = idField;
    this.podKeys = podKeys;
  }

  synchronized @Nullable E get(String id) {
    return byId.get(id);
  }

  synchronized Optional<E> findByName(String name) {
    return Optional.ofNullable(byName.get(name));
  }

  /** Returns the entry whose ID starts with {@code prefix}. Fails if the prefix is ambiguous. */
  synchronized Optional<E> findByPrefix(String prefix) {
    Map.Entry<String, E> first = byId.ceilingEntry(prefix);
    if (prefix.isEmpty() || first == null || !first.getKey().startsWith(prefix)) {
      return Optional.empty();
    }
    String nextId = first.getKey().equals(prefix) ? null : byId.higherKey(first.getKey());
    if (nextId != null && nextId.startsWith(prefix)) {
      throw CriException.invalidArgument(
          typeName + " ID " + Text.quote(prefix), "several IDs start with it");
    }
    return Optional.of(first.getValue());
  }

  E getByPrefixOrThrow(String prefix) {
    if (prefix.isEmpty()) {
      throw CriException.invalidArgument(idField, "must not be empty");
    }
    return findByPrefix(prefix)
        .orElseThrow(
            () ->
                new CriException(
                    Code.NOT_FOUND, typeName + " " + Text.quote(prefix) + " not found"));
  }

  /** Returns the entries whose IDs start with {@code prefix}, in ID order. */
  synchronized List<E> listByPrefix(String prefix) {
    if (!prefix.isEmpty()) {
      return List.copyOf(byId.subMap(prefix, prefix + Character.MAX_VALUE).values());
    }
    if (cachedList == null) {
      cachedList = List.copyOf(byId.values());
    }
    return cachedList;
  }

  synchronized List<E> listByPodKey(String key) {
    Map<String, E> members = byPodKey.get(key);
    return members == null ? List.of() : List.copyOf(members.values());
  }

  /** Returns the entries that a filter can match, without a scan if it has an ID or a pod key. */
  List<E> listCandidates(String idPrefix, @Nullable String podKey) {
    return idPrefix.isEmpty() && podKey != null ? listByPodKey(podKey) : listByPrefix(idPrefix);
  }

  synchronized EncodedListResponse encodeAll() {
    if (cachedResponse == null) {
      cachedResponse = encode(listByPrefix(""));
    }
    return cachedResponse;
  }

  static EncodedListResponse encode(List<? extends Entry> entries) {
    List<ByteString> items = new ArrayList<>(entries.size());
    for (Entry entry : entries) {
      items.add(entry.getEncodedListItem());
    }
    return new EncodedListResponse(items);
  }

  /** Adds or replaces {@code entry}, and returns the entry that it replaced. */
  synchronized @Nullable E put(E entry) {
    E previous = byId.get(entry.id());
    remove(entry.id());
    invalidateCachedLists();
    byId.put(entry.id(), entry);
    byName.put(entry.name(), entry);
    for (String key : podKeys.apply(entry)) {
      byPodKey.computeIfAbsent(key, _ -> new TreeMap<>()).put(entry.id(), entry);
    }
    return previous;
  }

  synchronized void remove(String id) {
    E removed = byId.remove(id);
    if (removed != null) {
      invalidateCachedLists();
      byName.remove(removed.name(), removed);
      for (String key : podKeys.apply(removed)) {
        Map<String, E> members = byPodKey.get(key);
        if (members != null && members.remove(id) != null && members.isEmpty()) {
          byPodKey.remove(key);
        }
      }
    }
  }

  @GuardedBy("this")
  private void invalidateCachedLists() {
    cachedList = null;
    cachedResponse = null;
  }
}
