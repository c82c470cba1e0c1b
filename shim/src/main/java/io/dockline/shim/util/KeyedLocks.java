package io.dockline.shim.util;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReadWriteLock;
import java.util.concurrent.locks.ReentrantReadWriteLock;
import java.util.function.Function;

/** A reentrant read-write lock per key, which exists only while it is held or awaited. */
public final class KeyedLocks {
  /** A held lock, released by the thread that took it. */
  public interface Guard extends AutoCloseable {
    @Override
    void close();
  }

  private static final class Entry {
    final ReadWriteLock lock = new ReentrantReadWriteLock();
    int referenceCount;
  }

  @GuardedBy("entries")
  private final Map<String, Entry> entries = new HashMap<>();

  public Guard lockExclusive(String key) {
    return acquire(key, ReadWriteLock::writeLock);
  }

  public Guard lockShared(String key) {
    return acquire(key, ReadWriteLock::readLock);
  }

  private Guard acquire(String key, Function<ReadWriteLock, Lock> selector) {
    Entry entry;
    synchronized (entries) {
      entry = entries.computeIfAbsent(key, _ -> new Entry());
      entry.referenceCount++;
    }
    Lock lock = selector.apply(entry.lock);
    lock.lock();
    return () -> {
      lock.unlock();
      synchronized (entries) {
        if (--entry.referenceCount == 0) {
          entries.remove(key);
        }
      }
    };
  }
}
