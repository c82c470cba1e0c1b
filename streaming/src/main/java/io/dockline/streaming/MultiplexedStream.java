package io.dockline.streaming;

import io.netty.buffer.ByteBuf;

/** One byte stream of a session: a SPDY stream or a WebSocket channel. Writes need a flush. */
interface MultiplexedStream {
  void write(ByteBuf data);

  /** Sends EOF to the client, if the protocol supports it. */
  void closeOutput();

  /** Aborts both directions. */
  void reset();

  /** The client's stream headers. Only port-forward sets {@code requestId} and {@code port}. */
  record Headers(String type, String requestId, String port) {
    static Headers of(String type) {
      return new Headers(type, "", "");
    }
  }

  /** Receives what the client sends on a stream. */
  interface Listener {
    void onData(ByteBuf data);

    /** The client closed its direction of the stream. */
    default void onEof() {}

    /** The client aborted both directions. */
    default void onReset() {}
  }
}
