package io.dockline.shim.image;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.dockline.api.v1.Image;
import io.dockline.shim.image.CachedImage.Origin;
import io.dockline.shim.image.ImageTable.Row;
import io.dockline.shim.image.ImageTable.Update;
import io.dockline.shim.util.CriException;
import io.dockline.shim.util.CriException.Code;
import io.dockline.shim.util.EncodedListResponse;
import io.dockline.shim.util.Parallel;
import io.dockline.shim.util.RateLimitedLogger;
import io.dockline.shim.util.SingleFlight;
import io.dockline.shim.util.TaskExecutors;
import java.util.HashSet;
import java.util.LinkedHashSet;
import java.util.Optional;
import java.util.SequencedSet;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;
import org.slf4j.LoggerFactory;

/** Serves image reads from an {@link ImageTable}, and keeps it in sync with Docker. Thread-safe. */
final class ImageCache {
  /** The maximum time for which reads wait for {@link #refreshQueue} to drain. */
  private static final long REFRESH_WAIT_MILLIS = 500;

  /** The first reload that a caller joins may have started before the list became stale. */
  private static final int MAX_RELOADS_PER_LIST = 2;

  private final RateLimitedLogger log =
      new RateLimitedLogger(LoggerFactory.getLogger(ImageCache.class));
  private final ImageInspector inspector;
  private final ImageTable table;
  private final Function<CachedImage, Image> toCri;
  private final SingleFlight<Boolean> reloadTask = new SingleFlight<>(this::reloadAll);

  /** A row with a lower version is inspected again before it is used. */
  private final AtomicLong minRowVersion = new AtomicLong(1);

  /** A list with a lower version is reloaded before it is used. */
  private final AtomicLong minListVersion = new AtomicLong(1);

  @GuardedBy("this")
  private final SequencedSet<ImageRef> refreshQueue = new LinkedHashSet<>();

  @GuardedBy("this")
  private boolean refreshing;

  private volatile CompletableFuture<Boolean> queueDrained =
      CompletableFuture.completedFuture(true);

  ImageCache(ImageInspector inspector, Function<CachedImage, Image> toCri) {
    this.inspector = inspector;
    this.toCri = toCri;
    this.table = new ImageTable(toCri);
  }

  /** As {@link #listImages}, but empty if that would block. */
  Optional<EncodedListResponse> listImagesIfCached() {
    return queueDrained.isDone() && !isListStale()
        ? Optional.of(table.getListResponse())
        : Optional.empty();
  }

  /** As {@link #findImage}, but empty if that would block. */
  Optional<Row> findImageIfCached(ImageRef ref) {
    return Optional.ofNullable(queueDrained.isDone() ? table.getRow(ref.key()) : null)
        .filter(row -> row.image().config() != null && row.version() >= minRowVersion.get());
  }

  /** Lists all images. If Docker fails, returns the last complete list, or throws without one. */
  EncodedListResponse listImages() {
    Parallel.join(queueDrained);
    try {
      for (int i = 0; i < MAX_RELOADS_PER_LIST && isListStale(); i++) {
        reloadTask.join();
      }
    } catch (CriException e) {
      if (table.getListVersion() == 0) {
        throw e;
      }
    }
    return table.getListResponse();
  }

  /**
   * Returns an image with its config. A cache miss is confirmed with Docker, because the image's
   * event may not have arrived yet.
   */
  Optional<Row> findImage(ImageRef ref) {
    Parallel.join(queueDrained);
    Row row = table.getRow(ref.key());
    if (row == null || row.image().config() == null) {
      return inspectWithConfig(ref);
    }
    if (row.version() < minRowVersion.get()) {
      try {
        return inspectWithConfig(ref);
      } catch (CriException e) {
        if (e.code() != Code.UNAVAILABLE) {
          throw e;
        }
      }
    }
    return Optional.of(row);
  }

  private Optional<Row> inspectWithConfig(ImageRef ref) {
    Optional<CachedImage> image = refreshImage(ref);
    if (image.isPresent() && image.get().config() == null) {
      String id = image.get().id();
      try {
        inspector.probeConfig(id);
      } catch (CriException e) {
        if (e.code() != Code.NOT_FOUND || refreshImage(ImageRef.of(id)).isPresent()) {
          throw e.withContext("Docker's inspect response has no image config");
        }
        return Optional.empty();
      }
      image = refreshImage(ImageRef.of(id));
    }
    return image.map(found -> new Row(found, toCri.apply(found), 0));
  }

  /** Inspects an image in Docker. Once this returns, every read reflects the result. */
  Optional<CachedImage> refreshImage(ImageRef ref) {
    Set<String> staleIds = new HashSet<>();
    Optional<CachedImage> image = inspectAndStore(ref, staleIds);
    // An image that lost a tag may have lost a digest with it, or have been deleted.
    staleIds.forEach(id -> inspectAndStore(ImageRef.of(id), new HashSet<>()));
    return image;
  }

  private Optional<CachedImage> inspectAndStore(ImageRef ref, Set<String> staleIds) {
    try (Update update = table.beginUpdate()) {
      Row previous = table.getRow(ref.key());
      Optional<CachedImage> image = inspector.inspectImage(ref);
      if (image.isPresent()) {
        // Only Docker's list tells a dangling image from an intermediate image of a build.
        if (image.get().getNames().isEmpty() || !image.get().parentId().isEmpty()) {
          invalidateList();
        }
        staleIds.addAll(update.put(image.get()));
      } else if (ref.isId()) {
        update.remove(ref.key());
      } else if (previous != null) {
        staleIds.add(previous.image().id());
      }
      return image;
    }
  }

  /** Records that Docker has removed the image {@code id}. */
  void evictImage(String id) {
    try (Update update = table.beginUpdate()) {
      update.remove(id);
    }
  }

  void invalidateAll() {
    minRowVersion.accumulateAndGet(table.getNextVersion(), Math::max);
    invalidateList();
  }

  private void invalidateList() {
    minListVersion.accumulateAndGet(table.getNextVersion(), Math::max);
  }

  private boolean isListStale() {
    return table.getListVersion() < minListVersion.get();
  }

  void resync() {
    try {
      reloadTask.join();
    } catch (CriException e) {
      logFailure("list images", e);
    }
  }

  private boolean reloadAll() {
    try (Update update = table.beginUpdate()) {
      Set<String> ids = new HashSet<>();
      boolean timedOut = false;
      for (CachedImage listed : inspector.listImages()) {
        ids.add(listed.id());
        Row cached = table.getRow(listed.id());
        if (cached != null && isCurrent(cached.image(), listed)) {
          update.put(cached.image());
        } else if (timedOut) {
          update.put(listed);
        } else {
          try {
            inspector
                .inspectImage(ImageRef.of(listed.id()))
                .ifPresentOrElse(update::put, () -> update.remove(listed.id()));
          } catch (CriException e) {
            if (e.code() == Code.UNAVAILABLE) {
              throw e;
            }
            // A damaged image must not hide the others, and must stay visible to image GC.
            logFailure("inspect image " + listed.id(), e);
            update.put(listed);
            timedOut = e.code() == Code.DEADLINE_EXCEEDED;
          }
        }
      }
      update.retainAll(ids);
    }
    return true;
  }

  private static boolean isCurrent(CachedImage cached, CachedImage listed) {
    return cached.origin() != Origin.UNKNOWN && cached.getNames().equals(listed.getNames());
  }

  /** Queues {@link #refreshImage} for an image that may have changed. Does not block. */
  synchronized void requestRefresh(ImageRef ref) {
    refreshQueue.add(ref);
    if (!refreshing) {
      refreshing = true;
      queueDrained =
          new CompletableFuture<Boolean>()
              .completeOnTimeout(true, REFRESH_WAIT_MILLIS, TimeUnit.MILLISECONDS);
      TaskExecutors.BLOCKING.execute(this::drainRefreshQueue);
    }
  }

  private void drainRefreshQueue() {
    for (ImageRef ref = pollRefreshQueue(); ref != null; ref = pollRefreshQueue()) {
      try {
        refreshImage(ref);
      } catch (RuntimeException e) {
        logFailure("inspect image " + ref.query(), e);
        invalidateAll();
      }
    }
  }

  private synchronized @Nullable ImageRef pollRefreshQueue() {
    if (refreshQueue.isEmpty()) {
      refreshing = false;
      queueDrained.complete(true);
      return null;
    }
    return refreshQueue.removeFirst();
  }

  /** Skips UNAVAILABLE, which the Docker health monitor logs. */
  private void logFailure(String action, RuntimeException failure) {
    if (!(failure instanceof CriException e && e.code() == Code.UNAVAILABLE)) {
      log.warn(action + ": " + failure.getMessage());
    }
  }
}
