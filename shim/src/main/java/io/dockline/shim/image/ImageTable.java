package io.dockline.shim.image;

import com.google.errorprone.annotations.CanIgnoreReturnValue;
import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.dockline.api.v1.Image;
import io.dockline.shim.util.EncodedListResponse;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/**
 * Images indexed by ID and by name. Thread-safe, and does no I/O.
 *
 * <p>Every change is made through an {@link Update}, whose version is assigned before the request
 * to Docker is sent. An update never overwrites the result of one with a higher version.
 */
final class ImageTable {
  /** An image, its CRI message, and the version of the last update that stored it. */
  record Row(CachedImage image, Image message, long version) {}

  private final Function<CachedImage, Image> toCri;

  @GuardedBy("this")
  private final Map<String, Row> rows = new TreeMap<>();

  @GuardedBy("this")
  private final Map<String, String> idsByName = new HashMap<>();

  /** The version at which each image was removed, retained while any update is open. */
  @GuardedBy("this")
  private final Map<String, Long> tombstones = new HashMap<>();

  @GuardedBy("this")
  private long lastVersion;

  @GuardedBy("this")
  private long listVersion;

  @GuardedBy("this")
  private int openUpdateCount;

  @GuardedBy("this")
  private @Nullable EncodedListResponse listResponse;

  ImageTable(Function<CachedImage, Image> toCri) {
    this.toCri = toCri;
  }

  /** Returns the row for {@code key}, a full ID or a fully qualified name. */
  synchronized @Nullable Row getRow(String key) {
    return rows.get(idsByName.getOrDefault(key, key));
  }

  synchronized EncodedListResponse getListResponse() {
    if (listResponse == null) {
      listResponse = EncodedListResponse.of(rows.values().stream().map(Row::message).toList());
    }
    return listResponse;
  }

  /** Returns the version of the last {@link Update#retainAll}, or 0 before the first. */
  synchronized long getListVersion() {
    return listVersion;
  }

  /** Returns a version higher than that of every update so far. */
  synchronized long getNextVersion() {
    return ++lastVersion;
  }

  synchronized Update beginUpdate() {
    openUpdateCount++;
    return new Update(getNextVersion());
  }

  @GuardedBy("this")
  private void storeRow(CachedImage image, long version) {
    Row previous = rows.get(image.id());
    if (previous != null && previous.image.equals(image)) {
      rows.put(image.id(), new Row(image, previous.message, version));
      return;
    }
    deleteRow(image.id());
    rows.put(image.id(), new Row(image, toCri.apply(image), version));
    for (String name : image.getNames()) {
      idsByName.put(name, image.id());
    }
    listResponse = null;
  }

  @GuardedBy("this")
  private void deleteRow(String id) {
    Row previous = rows.remove(id);
    if (previous != null) {
      for (String name : previous.image.getNames()) {
        idsByName.remove(name, id);
      }
      listResponse = null;
    }
  }

  /** Applies the results of requests that were sent to Docker after {@link #beginUpdate}. */
  final class Update implements AutoCloseable {
    private final long version;

    private Update(long version) {
      this.version = version;
    }

    /** Stores {@code image}, and returns the IDs of the images from which a name moved to it. */
    @CanIgnoreReturnValue
    Set<String> put(CachedImage image) {
      synchronized (ImageTable.this) {
        Row previous = rows.get(image.id());
        long currentVersion =
            previous != null ? previous.version : tombstones.getOrDefault(image.id(), 0L);
        Set<String> previousOwnerIds = new HashSet<>();
        if (currentVersion > version) {
          return previousOwnerIds;
        }
        Set<String> staleNames = new HashSet<>();
        for (String name : image.getNames()) {
          Row owner = getRow(name);
          if (owner == null || owner.image.id().equals(image.id())) {
            continue;
          }
          if (owner.version > version) {
            staleNames.add(name);
          } else {
            storeRow(owner.image.filterNames(other -> !other.equals(name)), version);
            previousOwnerIds.add(owner.image.id());
          }
        }
        storeRow(image.filterNames(name -> !staleNames.contains(name)), version);
        return previousOwnerIds;
      }
    }

    void remove(String id) {
      synchronized (ImageTable.this) {
        Row previous = rows.get(id);
        if (previous == null || previous.version <= version) {
          deleteRow(id);
          tombstones.merge(id, version, Math::max);
        }
      }
    }

    /** Removes every image that is not in {@code ids}, Docker's complete list. */
    void retainAll(Set<String> ids) {
      synchronized (ImageTable.this) {
        for (String id : List.copyOf(rows.keySet())) {
          if (!ids.contains(id)) {
            remove(id);
          }
        }
        listVersion = Math.max(listVersion, version);
      }
    }

    @Override
    public void close() {
      synchronized (ImageTable.this) {
        if (--openUpdateCount == 0) {
          tombstones.clear();
        }
      }
    }
  }
}
