package io.dockline.cgroups;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;

/** The soft {@code RLIMIT_NOFILE} of this process, which the JVM raises to the hard limit. */
public final class FileDescriptorLimit {
  private static final int LIMIT = readLimit();

  private FileDescriptorLimit() {}

  /** Returns the limit divided by {@code divisor}, but at most {@code max}. */
  public static int getShare(int divisor, int max) {
    return Math.min(LIMIT / divisor, max);
  }

  private static int readLimit() {
    try {
      String limits = Files.readString(Path.of("/proc/self/limits"));
      return Integer.parseInt(limits.replaceFirst("(?s).*\nMax open files +(\\d+).*", "$1"));
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }
}
