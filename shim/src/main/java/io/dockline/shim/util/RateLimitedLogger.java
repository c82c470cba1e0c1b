package io.dockline.shim.util;

import com.google.common.cache.Cache;
import com.google.common.cache.CacheBuilder;
import java.time.Duration;
import org.slf4j.Logger;

/** Logs a repeated warning at most once per {@link #SUPPRESSION_PERIOD}. Thread-safe. */
public final class RateLimitedLogger {
  private static final Duration SUPPRESSION_PERIOD = Duration.ofMinutes(5);
  private static final int MAX_TRACKED_MESSAGES = 256;

  private final Logger delegate;

  private final Cache<Integer, Boolean> recentHashes =
      CacheBuilder.newBuilder()
          .concurrencyLevel(1)
          .maximumSize(MAX_TRACKED_MESSAGES)
          .expireAfterWrite(SUPPRESSION_PERIOD)
          .build();

  public RateLimitedLogger(Logger delegate) {
    this.delegate = delegate;
  }

  public void warn(String message) {
    if (recentHashes.asMap().putIfAbsent(message.hashCode(), true) == null) {
      delegate.warn("{}", Text.toSingleLine(message));
    }
  }

  /** Lets every message be logged again, once its cause has been resolved. */
  public void clear() {
    recentHashes.invalidateAll();
  }
}
