package io.dockline.shim.image;

import io.dockline.shim.docker.ImageApi;
import io.dockline.shim.util.CriException;
import io.dockline.shim.util.CriException.Code;
import io.dockline.shim.util.SingleFlight;
import io.dockline.shim.util.Text;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReadWriteLock;
import java.util.concurrent.locks.ReentrantReadWriteLock;
import java.util.function.Supplier;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Removes images one at a time, without waiting for pulls, which can take hours. Thread-safe. */
final class ImageRemover {
  private static final Logger LOG = LoggerFactory.getLogger(ImageRemover.class);

  private final ImageApi docker;
  private final ImageCache cache;
  private final ReadWriteLock removalLock = new ReentrantReadWriteLock();
  private final AtomicLong startedCount = new AtomicLong();
  private final AtomicLong finishedCount = new AtomicLong();

  ImageRemover(ImageApi docker, ImageCache cache) {
    this.docker = docker;
    this.cache = cache;
  }

  void removeImage(ImageRef ref) {
    Lock lock = acquireInterruptibly(removalLock.writeLock());
    try {
      resolveId(ref).ifPresent(this::removeById);
    } finally {
      lock.unlock();
    }
  }

  /**
   * Runs {@code pull}. A removal can delete layers that a pull relies on, so a pull that fails
   * concurrently with one is retried once, with removals blocked.
   */
  <T> T runWithRetryAfterRemoval(Supplier<T> pull) {
    long finishedBefore = finishedCount.get();
    try {
      return pull.get();
    } catch (CriException e) {
      if (e.code() != Code.PULL_FAILED || startedCount.get() == finishedBefore) {
        throw e;
      }
    }
    Lock lock = acquireInterruptibly(removalLock.readLock());
    try {
      return pull.get();
    } finally {
      lock.unlock();
    }
  }

  /**
   * Docker resolves a name, because the cache may still map it to another image. An ID is not
   * inspected, so that a damaged image can be removed.
   */
  private Optional<String> resolveId(ImageRef ref) {
    return ref.isId() ? Optional.of(ref.key()) : cache.refreshImage(ref).map(CachedImage::id);
  }

  private void removeById(String id) {
    List<String> containerNames = docker.listContainerNames(id);
    if (!containerNames.isEmpty()) {
      throw new CriException(
          Code.FAILED_PRECONDITION,
          "the image is in use by container " + Text.quote(containerNames.getFirst()));
    }
    startedCount.incrementAndGet();
    try {
      docker.remove(id).ifPresent(names -> LOG.info("removed image {} with names {}", id, names));
      cache.evictImage(id);
    } catch (CriException e) {
      cache.requestRefresh(ImageRef.of(id));
      throw e;
    } finally {
      finishedCount.incrementAndGet();
    }
  }

  private static Lock acquireInterruptibly(Lock lock) {
    try {
      lock.lockInterruptibly();
      return lock;
    } catch (InterruptedException e) {
      throw SingleFlight.toCancellation(e);
    }
  }
}
