package io.dockline.shim.app;

import java.time.Duration;

/** Returns unused heap to the OS after a load spike. SerialGC does so only in a full collection. */
final class HeapShrinker {
  private static final Duration CHECK_INTERVAL = Duration.ofSeconds(10);
  private static final long TOLERANCE_BYTES = 4 << 20;

  /** The number of checks before a heap that did not shrink is collected again. */
  private static final int CHECKS_BETWEEN_RETRIES = 30;

  private HeapShrinker() {}

  /**
   * Runs a full collection when the heap has grown and then stabilized, or has doubled. The second
   * condition covers steady load, under which SerialGC grows the heap to {@code -Xmx} before it
   * collects the old generation.
   */
  static void runForever() throws InterruptedException {
    Runtime jvm = Runtime.getRuntime();
    long initialBytes = jvm.totalMemory();
    long bytesAfterGc = initialBytes;
    long previousBytes = initialBytes;
    for (int checkCount = 1; ; checkCount++) {
      Thread.sleep(CHECK_INTERVAL);
      long currentBytes = jvm.totalMemory();
      long targetBytes = checkCount % CHECKS_BETWEEN_RETRIES == 0 ? initialBytes : bytesAfterGc;
      if (currentBytes > targetBytes + TOLERANCE_BYTES
          && (currentBytes <= previousBytes || currentBytes > 2 * bytesAfterGc)) {
        System.gc();
        bytesAfterGc = jvm.totalMemory();
      }
      previousBytes = currentBytes;
    }
  }
}
