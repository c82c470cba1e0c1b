package io.dockline.streaming;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonToken;
import com.fasterxml.jackson.core.async.ByteArrayFeeder;
import io.netty.buffer.ByteBuf;
import io.netty.buffer.ByteBufUtil;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.function.Consumer;

/** Parses a sequence of objects such as {@code {"Width":80,"Height":24}}, in any chunking. */
final class ResizeParser implements MultiplexedStream.Listener {
  private static final int MAX_DIMENSION = 0xffff;

  private final Consumer<TerminalSize> sizeConsumer;
  private final JsonParser parser;
  private int bytesSinceObject;
  private int width;
  private int height;

  ResizeParser(Consumer<TerminalSize> sizeConsumer) {
    this.sizeConsumer = sizeConsumer;
    try {
      // One factory per parser, because a factory caches every field name that it has parsed.
      parser = new JsonFactory().createNonBlockingByteArrayParser();
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  @Override
  public void onData(ByteBuf data) {
    byte[] bytes = ByteBufUtil.getBytes(data);
    data.release();
    try {
      for (int i = 0; i < bytes.length; i++) {
        if (++bytesSinceObject > Limits.MAX_RESIZE_BYTES) {
          throw new ProtocolViolationException(
              "a resize message is longer than " + Limits.MAX_RESIZE_BYTES + " bytes");
        }
        ((ByteArrayFeeder) parser.getNonBlockingInputFeeder()).feedInput(bytes, i, i + 1);
        for (JsonToken token = parser.nextToken();
            token != JsonToken.NOT_AVAILABLE;
            token = parser.nextToken()) {
          handleToken(token);
        }
      }
    } catch (IOException e) {
      throw new ProtocolViolationException("a resize message is not valid JSON");
    }
  }

  private void handleToken(JsonToken token) throws IOException {
    int depth = parser.getParsingContext().getNestingDepth();
    if (depth == 0) {
      if (token != JsonToken.END_OBJECT) {
        throw new ProtocolViolationException("a resize message is not a JSON object");
      }
      sizeConsumer.accept(new TerminalSize(width, height));
      bytesSinceObject = 0;
      width = 0;
      height = 0;
    } else if (depth == 1 && token.isScalarValue()) {
      if ("width".equalsIgnoreCase(parser.currentName())) {
        width = parseDimension(token);
      } else if ("height".equalsIgnoreCase(parser.currentName())) {
        height = parseDimension(token);
      }
    }
  }

  private int parseDimension(JsonToken token) throws IOException {
    int dimension = token == JsonToken.VALUE_NUMBER_INT ? parser.getIntValue() : -1;
    if (dimension < 0 || dimension > MAX_DIMENSION) {
      throw new ProtocolViolationException(
          "resize %s is %s, expected an integer from 0 to %d"
              .formatted(parser.currentName(), parser.getText(), MAX_DIMENSION));
    }
    return dimension;
  }
}
