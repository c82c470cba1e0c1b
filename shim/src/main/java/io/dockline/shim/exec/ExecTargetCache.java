package io.dockline.shim.exec;

import com.google.common.cache.Cache;
import com.google.common.cache.CacheBuilder;
import io.dockline.shim.state.Container;
import java.io.IOException;
import java.util.concurrent.TimeUnit;

/** Saves each probe of a container a dozen file reads and their parsing. Thread-safe. */
final class ExecTargetCache {
  private static final long MAX_HEAP_BYTES = 4 << 20;
  private static final long EXPIRY_MINUTES = 2;

  private final Cache<String, ExecTarget> targetsByContainerId =
      CacheBuilder.newBuilder()
          .concurrencyLevel(1)
          .maximumWeight(MAX_HEAP_BYTES)
          .<String, ExecTarget>weigher((_, target) -> target.estimateHeapBytes())
          .expireAfterWrite(EXPIRY_MINUTES, TimeUnit.MINUTES)
          .build();

  /** Does file I/O on a miss. */
  ExecTarget getTarget(Container container) throws IOException {
    ExecTarget target = targetsByContainerId.getIfPresent(container.id());
    if (target == null) {
      target = new ExecTarget(container.id(), container.process().getPid());
      targetsByContainerId.put(container.id(), target);
    }
    return target;
  }

  void invalidateTarget(Container container) {
    targetsByContainerId.invalidate(container.id());
  }
}
