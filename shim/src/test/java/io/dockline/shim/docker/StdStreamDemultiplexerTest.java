package io.dockline.shim.docker;

import static org.assertj.core.api.Assertions.assertThat;

import io.netty.buffer.ByteBuf;
import io.netty.buffer.ByteBufUtil;
import io.netty.buffer.Unpooled;
import java.util.Random;
import org.junit.jupiter.api.Test;

/** Seeded properties. For a long run: {@code -Dfuzz.rounds=200000 -Dfuzz.seed=N}. */
class StdStreamDemultiplexerTest {
  private static final int ROUNDS = Integer.getInteger("fuzz.rounds", 300);

  private final Random random = new Random(Long.getLong("fuzz.seed", 1));

  /** Records each byte with its stream, so that the order across streams is compared too. */
  private static void recordBytes(ByteBuf recorded, boolean stderr, byte[] bytes) {
    for (byte value : bytes) {
      recorded.writeBoolean(stderr).writeByte(value);
    }
  }

  private ByteBuf generateFrames(ByteBuf recorded) {
    ByteBuf wire = Unpooled.buffer();
    for (int count = 1 + random.nextInt(8); count > 0; count--) {
      byte[] bytes = new byte[random.nextInt(random.nextInt(9) == 0 ? 20_000 : 4)];
      random.nextBytes(bytes);
      boolean stderr = random.nextInt(3) == 0;
      wire.writeIntLE(stderr ? 2 : 1).writeInt(bytes.length).writeBytes(bytes);
      recordBytes(recorded, stderr, bytes);
    }
    return wire;
  }

  private boolean demultiplexInChunks(
      StdStreamDemultiplexer demultiplexer, ByteBuf wire, ByteBuf recorded) {
    int maxLength = 1 << random.nextInt(1, 17);
    boolean valid = true;
    while (valid && wire.isReadable()) {
      ByteBuf chunk = wire.readBytes(Math.min(1 + random.nextInt(maxLength), wire.readableBytes()));
      valid =
          demultiplexer.demultiplex(
              chunk,
              (stderr, data) -> {
                recordBytes(recorded, stderr, ByteBufUtil.getBytes(data));
                data.release();
              });
      assertThat(chunk.release()).as("the chunk has no other reference").isTrue();
    }
    return valid;
  }

  @Test
  void demultiplexPreservesOutputForAnyChunking() {
    for (int round = 0; round < ROUNDS; round++) {
      ByteBuf sent = Unpooled.buffer();
      ByteBuf received = Unpooled.buffer();
      StdStreamDemultiplexer demultiplexer = new StdStreamDemultiplexer();

      assertThat(demultiplexInChunks(demultiplexer, generateFrames(sent), received)).isTrue();
      assertThat(received).isEqualTo(sent);
      assertThat(demultiplexer.isAtFrameBoundary()).isTrue();
    }
  }

  @Test
  void demultiplexDetectsInvalidOrTruncatedFrameAfterValidOutput() {
    for (int round = 0; round < ROUNDS; round++) {
      ByteBuf sent = Unpooled.buffer();
      ByteBuf received = Unpooled.buffer();
      ByteBuf wire = generateFrames(sent);
      boolean truncated = random.nextBoolean();
      wire.writeIntLE(truncated ? 1 : random.nextInt() | 4).writeInt(random.nextInt() | 1);
      wire.writerIndex(wire.writerIndex() - (truncated ? random.nextInt(8) : 0));
      StdStreamDemultiplexer demultiplexer = new StdStreamDemultiplexer();

      assertThat(demultiplexInChunks(demultiplexer, wire, received)).isEqualTo(truncated);
      assertThat(received).isEqualTo(sent);
      assertThat(demultiplexer.isAtFrameBoundary()).isFalse();
    }
  }
}
