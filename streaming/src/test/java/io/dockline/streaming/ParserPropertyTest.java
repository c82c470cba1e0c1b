package io.dockline.streaming;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.catchThrowable;
import static org.awaitility.Awaitility.await;

import io.dockline.streaming.client.RawHttpConnection;
import io.dockline.streaming.client.SpdyClient;
import io.netty.buffer.ByteBuf;
import io.netty.buffer.ByteBufUtil;
import io.netty.buffer.Unpooled;
import io.netty.channel.embedded.EmbeddedChannel;
import io.netty.handler.codec.spdy.DefaultSpdyDataFrame;
import io.netty.handler.codec.spdy.DefaultSpdyPingFrame;
import io.netty.handler.codec.spdy.DefaultSpdyRstStreamFrame;
import io.netty.handler.codec.spdy.SpdyDataFrame;
import io.netty.handler.codec.spdy.SpdyFrame;
import io.netty.handler.codec.spdy.SpdyStreamStatus;
import java.io.ByteArrayOutputStream;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Base64;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

/** Seeded properties. For a long run: {@code -Dfuzz.rounds=200000 -Dfuzz.seed=N}. */
@Timeout(value = 1, unit = TimeUnit.HOURS)
class ParserPropertyTest extends ServerTestBase {
  private static final int ROUNDS = Integer.getInteger("fuzz.rounds", 300);

  private final Random random = new Random(Long.getLong("fuzz.seed", 1));

  private byte[] generateBytes(int maxLength) {
    byte[] bytes = new byte[random.nextInt(maxLength + 1)];
    random.nextBytes(bytes);
    return bytes;
  }

  private void feedInChunks(byte[] bytes, Consumer<ByteBuf> reader) {
    int maxLength = 1 << random.nextInt(1, 16);
    for (int offset = 0; offset < bytes.length; ) {
      int length = Math.min(1 + random.nextInt(maxLength), bytes.length - offset);
      reader.accept(Unpooled.copiedBuffer(bytes, offset, length));
      offset += length;
    }
  }

  private byte[] corruptBytes(byte[] bytes) {
    for (int count = random.nextInt(4); count > 0; count--) {
      bytes[random.nextInt(bytes.length)] ^= (byte) (1 + random.nextInt(255));
    }
    return random.nextBoolean() ? bytes : Arrays.copyOf(bytes, random.nextInt(bytes.length + 9));
  }

  @Test
  void spdyFrameSplitterPreservesDataForAnyChunking() {
    for (int round = 0; round < ROUNDS; round++) {
      EmbeddedChannel codec = SpdyClient.createCodec();
      ByteArrayOutputStream wire = new ByteArrayOutputStream();
      Map<Integer, StringBuilder> sent = new HashMap<>();
      int pings = 0;
      for (int count = random.nextInt(6); count > 0; count--) {
        ByteBuf data = Unpooled.wrappedBuffer(generateBytes(random.nextInt(9) == 0 ? 20_000 : 3));
        SpdyDataFrame frame = new DefaultSpdyDataFrame(1 + random.nextInt(3), data);
        recordFrame(sent, frame.setLast(random.nextBoolean()));
        wire.writeBytes(SpdyClient.encodeFrame(codec, frame));
        if (random.nextBoolean()) {
          wire.writeBytes(SpdyClient.encodeFrame(codec, new DefaultSpdyPingFrame(++pings)));
        }
      }
      codec.pipeline().addFirst(new SpdyFrameSplitter());
      feedInChunks(wire.toByteArray(), codec::writeInbound);

      Map<Integer, StringBuilder> received = new HashMap<>();
      for (Object frame : codec.inboundMessages()) {
        if (frame instanceof SpdyDataFrame data) {
          recordFrame(received, data);
        } else {
          pings--;
        }
      }
      codec.finishAndReleaseAll();
      assertThat(received.toString()).isEqualTo(sent.toString());
      assertThat(pings).isZero();
    }
  }

  private static void recordFrame(Map<Integer, StringBuilder> streams, SpdyDataFrame frame) {
    streams
        .computeIfAbsent(frame.streamId(), _ -> new StringBuilder())
        .append(ByteBufUtil.hexDump(frame.content()))
        .append(frame.isLast() ? "." : "");
  }

  @Test
  void resizeParserAcceptsAnyChunkingAndFormatting() {
    List<String> formats =
        List.of(
            "{\"Width\":%d,\"Height\":%d}\n",
            "{ \"height\" : %2$d,\r\n \"WIDTH\" : %1$d }",
            "{\"x\":{\"Width\":[\"}\"]},\"Width\":%d,\"Height\":%d}");
    for (int round = 0; round < ROUNDS; round++) {
      List<TerminalSize> sent = new ArrayList<>();
      StringBuilder text = new StringBuilder();
      for (int count = 1 + random.nextInt(40); count > 0; count--) {
        TerminalSize size = new TerminalSize(random.nextInt(1 << 16), random.nextInt(200));
        sent.add(size);
        text.append(formats.get(random.nextInt(3)).formatted(size.width(), size.height()));
      }
      List<TerminalSize> received = new ArrayList<>();
      feedInChunks(text.toString().getBytes(UTF_8), new ResizeParser(received::add)::onData);
      assertThat(received).isEqualTo(sent);

      byte[] corrupted = corruptBytes(text.toString().getBytes(UTF_8));
      Throwable failure =
          catchThrowable(() -> feedInChunks(corrupted, new ResizeParser(received::add)::onData));
      assertThat(failure == null || failure instanceof ProtocolViolationException)
          .as("%s", failure)
          .isTrue();
    }
  }

  @Test
  void corruptedTrafficClosesSessionWithoutInternalError() throws Exception {
    for (int round = 0; round < ROUNDS; round++) {
      EchoCommand command = new EchoCommand(0);
      int scenario = random.nextInt(5);
      String url =
          scenario < 3
              ? server.createExecUrl("c", TTY_STDIO, command)
              : server.createPortForwardUrl("p", List.of(), MISSING_NAMESPACE);
      try (RawHttpConnection http = new RawHttpConnection(url)) {
        http.sendRequest("GET", url, getUpgradeHeaders(scenario));
        http.write(corruptBytes(encodeClientTraffic(scenario)));
        http.socket.shutdownOutput();
        http.awaitClose();
      }
      await()
          .pollDelay(Duration.ZERO)
          .pollInSameThread()
          .until(() -> command.ended || !command.started);
    }
    assertThat(getLog().lines())
        .isNotEmpty()
        .allMatch(line -> line.contains("WARN io.dockline.streaming.Transport"))
        .noneMatch(line -> line.contains("java.lang.") || line.contains("ReferenceCount"));
  }

  private static String[] getUpgradeHeaders(int scenario) {
    return switch (scenario) {
      case 0 -> RawHttpConnection.getSpdyHeaders(V4);
      case 1 -> RawHttpConnection.getWebSocketHeaders(V5);
      case 2 -> RawHttpConnection.getWebSocketHeaders("v4.base64.channel.k8s.io");
      case 3 -> RawHttpConnection.getSpdyHeaders("portforward.k8s.io");
      default -> RawHttpConnection.getWebSocketHeaders(SpdyClient.TUNNEL);
    };
  }

  private byte[] encodeClientTraffic(int scenario) {
    ByteArrayOutputStream wire = new ByteArrayOutputStream();
    byte[] resize = "{\"Width\":80,\"Height\":24}".getBytes(UTF_8);
    if (scenario == 1 || scenario == 2) {
      wire.writeBytes(encodeChannelMessage(scenario, 4, resize));
      wire.writeBytes(encodeChannelMessage(scenario, 0, generateBytes(200)));
      wire.writeBytes(RawHttpConnection.encodeWebSocketFrame(9, generateBytes(5)));
      wire.writeBytes(encodeChannelMessage(scenario, 255, new byte[] {0}));
      wire.writeBytes(RawHttpConnection.encodeWebSocketFrame(8, new byte[] {3, (byte) 232}));
      return wire.toByteArray();
    }
    List<SpdyFrame> frames = new ArrayList<>();
    List<String> types =
        scenario == 0
            ? List.of("resize", "stdin", "stdout", "error")
            : List.of("error", "data", "error", "data");
    for (String type : types) {
      int id = frames.size() * 2 + 1;
      frames.add(
          SpdyClient.createSynStream(
              id, "streamtype", type, "port", "1", "requestid", "" + id / 4));
    }
    frames.add(new DefaultSpdyDataFrame(1, Unpooled.wrappedBuffer(resize)));
    frames.add(
        new DefaultSpdyDataFrame(3, Unpooled.wrappedBuffer(generateBytes(200))).setLast(true));
    frames.add(new DefaultSpdyPingFrame(1));
    frames.add(new DefaultSpdyRstStreamFrame(1 + 2 * random.nextInt(4), SpdyStreamStatus.CANCEL));
    Collections.shuffle(frames.subList(random.nextBoolean() ? 4 : 0, frames.size()), random);
    EmbeddedChannel codec = SpdyClient.createCodec();
    for (SpdyFrame frame : frames) {
      byte[] bytes = SpdyClient.encodeFrame(codec, frame);
      wire.writeBytes(scenario == 4 ? RawHttpConnection.encodeWebSocketFrame(2, bytes) : bytes);
    }
    codec.finishAndReleaseAll();
    return wire.toByteArray();
  }

  private static byte[] encodeChannelMessage(int scenario, int channel, byte[] data) {
    boolean base64 = scenario == 2;
    ByteArrayOutputStream message = new ByteArrayOutputStream();
    message.write(base64 ? '0' + channel : channel);
    message.writeBytes(base64 ? Base64.getEncoder().encode(data) : data);
    return RawHttpConnection.encodeWebSocketFrame(base64 ? 1 : 2, message.toByteArray());
  }
}
