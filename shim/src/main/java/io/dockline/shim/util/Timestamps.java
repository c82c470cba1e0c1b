package io.dockline.shim.util;

import java.time.Instant;

/** Timestamps in CRI's unit: nanoseconds since the epoch. */
public final class Timestamps {
  private Timestamps() {}

  public static long now() {
    return toNanos(Instant.now());
  }

  /** Parses an RFC 3339 time. Docker writes the year 1 for "never", which gives 0. */
  public static long parse(String time) {
    return time.isEmpty() || time.startsWith("0001-") ? 0 : toNanos(Instant.parse(time));
  }

  private static long toNanos(Instant time) {
    return Instant.EPOCH.until(time).toNanos();
  }
}
