package io.dockline.cgroups;

import static io.dockline.cgroups.CgroupStats.ABSENT;
import static io.dockline.cgroups.CgroupStats.UNLIMITED;
import static java.nio.charset.StandardCharsets.US_ASCII;

import io.dockline.cgroups.CgroupStats.Pressure;
import io.dockline.cgroups.CgroupStats.Stall;
import java.util.Arrays;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** Parses a cgroup file without copying, because one list call reads thousands of them. */
final class CgroupFileParser {
  /** cgroup v1 reports "no limit" as {@code Long.MAX_VALUE} rounded down to the page size. */
  private static final long UNLIMITED_THRESHOLD = 1L << 62;

  private final byte[] bytes;
  private final int end;
  private int position;

  CgroupFileParser(byte[] bytes, int length) {
    this.bytes = bytes;
    this.end = length;
  }

  static CgroupFileParser of(String text) {
    byte[] bytes = text.getBytes(US_ASCII);
    return new CgroupFileParser(bytes, bytes.length);
  }

  static byte[][] encodeKeys(String... names) {
    return Stream.of(names).map(name -> name.getBytes(US_ASCII)).toArray(byte[][]::new);
  }

  /** Parses the next token as a number, where {@code max} and {@code -1} mean no limit. */
  long parseNumber() {
    if (position < end && (bytes[position] == 'm' || bytes[position] == '-')) {
      skipPast(' ');
      return UNLIMITED;
    }
    int start = position;
    long value = 0;
    for (; position < end && bytes[position] >= '0' && bytes[position] <= '9'; position++) {
      value = value > UNLIMITED_THRESHOLD / 10 ? UNLIMITED : value * 10 + (bytes[position] - '0');
    }
    if (position == start) {
      return ABSENT;
    }
    position++;
    return value >= UNLIMITED_THRESHOLD ? UNLIMITED : value;
  }

  /** Parses lines of {@code key value}, and returns the values in the order of {@code keys}. */
  long[] parseValues(byte[][] keys) {
    long[] values = new long[keys.length];
    Arrays.fill(values, ABSENT);
    int remainingKeyCount = keys.length;
    while (position < end && remainingKeyCount > 0) {
      int start = position;
      skipPast(' ');
      int keyIndex = indexOf(keys, start, position - 1);
      if (keyIndex < 0) {
        skipPast('\n');
      } else {
        values[keyIndex] = parseNumber();
        remainingKeyCount--;
      }
    }
    return values;
  }

  private int indexOf(byte[][] keys, int from, int to) {
    for (int i = 0; i < keys.length; i++) {
      byte[] key = keys[i];
      if (key.length == to - from && Arrays.equals(key, 0, key.length, bytes, from, to)) {
        return i;
      }
    }
    return -1;
  }

  /** Reads {@code some avg10=0.00 avg60=0.00 avg300=0.00 total=0}, and the same for "full". */
  @Nullable Pressure parsePressure() {
    Stall some = parseStall();
    return some == null ? null : new Pressure(some, parseStall());
  }

  private @Nullable Stall parseStall() {
    if (position >= end) {
      return null;
    }
    double avg10 = parsePercentage();
    double avg60 = parsePercentage();
    double avg300 = parsePercentage();
    skipPast('=');
    return new Stall(avg10, avg60, avg300, CgroupStats.multiply(parseNumber(), 1000));
  }

  /** The kernel always prints two decimals. */
  private double parsePercentage() {
    skipPast('=');
    long whole = parseNumber();
    return (whole * 100 + parseNumber()) / 100.0;
  }

  private void skipPast(char delimiter) {
    int next = position;
    while (next < end && bytes[next] != delimiter) {
      next++;
    }
    position = next + 1;
  }
}
