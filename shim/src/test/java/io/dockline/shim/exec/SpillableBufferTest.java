package io.dockline.shim.exec;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.dockline.shim.util.CriException;
import io.netty.buffer.Unpooled;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Random;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class SpillableBufferTest {
  @TempDir Path directory;

  @Test
  void readPrefixReturnsAppendedBytesForAnyBudgetAndChunking() {
    Random random = new Random(1);
    for (int round = 0; round < 100; round++) {
      byte[] input = new byte[random.nextInt(300_000)];
      random.nextBytes(input);
      int budgetBytes = random.nextInt(400_000);
      int maxBytes = random.nextInt(400_000);
      int prefixLength = random.nextInt(400_000);
      MemoryBudget budget = new MemoryBudget(budgetBytes);

      try (SpillableBuffer buffer = new SpillableBuffer(budget, directory, maxBytes)) {
        for (int offset = 0; offset < input.length; ) {
          int length = Math.min(1 + random.nextInt(50_000), input.length - offset);
          buffer.appendBytes(Unpooled.wrappedBuffer(input, offset, length));
          offset += length;
        }

        int expectedSize = Math.min(input.length, maxBytes);
        assertThat(buffer.getSize()).isEqualTo(expectedSize);
        assertThat(buffer.readPrefix(prefixLength).toByteArray())
            .isEqualTo(Arrays.copyOf(input, Math.min(expectedSize, prefixLength)));
        assertThat(directory).isEmptyDirectory();
      }
      assertThat(budget.createReservation().tryReserveBytes(budgetBytes)).isTrue();
    }
  }

  @Test
  void appendBytesWithoutMemoryOrDiskFailsWithResourceExhausted() {
    Path missing = directory.resolve("missing");
    try (SpillableBuffer buffer = new SpillableBuffer(new MemoryBudget(1000), missing, 5000)) {
      buffer.appendBytes(Unpooled.wrappedBuffer(new byte[500]));

      assertThatThrownBy(() -> buffer.appendBytes(Unpooled.wrappedBuffer(new byte[600])))
          .isInstanceOfSatisfying(
              CriException.class,
              e -> assertThat(e.code()).isEqualTo(CriException.Code.RESOURCE_EXHAUSTED))
          .hasMessageContaining(missing.toString());
    }
  }
}
