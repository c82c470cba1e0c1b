package io.dockline.test.stream;

import static io.dockline.test.fixture.Unchecked.callUnchecked;

import java.security.MessageDigest;
import java.util.HexFormat;
import java.util.SplittableRandom;
import java.util.stream.Collectors;
import java.util.stream.IntStream;

/** Test input and expected output. */
final class Payloads {
  private Payloads() {}

  static byte[] createRandomBytes(int length) {
    byte[] bytes = new byte[length];
    new SplittableRandom(length).nextBytes(bytes);
    return bytes;
  }

  /** Returns the output of {@code seq 1 last}. */
  static String getSeqOutput(int last) {
    return IntStream.rangeClosed(1, last).mapToObj(n -> n + "\n").collect(Collectors.joining());
  }

  /** Returns the MD5 of {@code repeatCount} copies of {@code block}. */
  static String computeMd5(byte[] block, int repeatCount) {
    MessageDigest digest = callUnchecked(() -> MessageDigest.getInstance("MD5"));
    for (int i = 0; i < repeatCount; i++) {
      digest.update(block);
    }
    return HexFormat.of().formatHex(digest.digest());
  }
}
