package io.dockline.streaming;

import java.time.Duration;

/**
 * The timeouts and size limits of the server.
 *
 * @param tokenTtl how long an unused URL is valid
 * @param setupTimeout how long a client may take to upgrade, and again to open the expected streams
 * @param idleTimeout how long a connection may have no traffic in either direction
 * @param stallTimeout how long one forwarded connection may block the others of its session, and
 *     how long a stalled client has to read its final error
 */
record Limits(
    Duration tokenTtl, Duration setupTimeout, Duration idleTimeout, Duration stallTimeout) {
  static final Limits DEFAULT =
      new Limits(
          Duration.ofMinutes(1),
          Duration.ofSeconds(30),
          Duration.ofHours(4),
          Duration.ofSeconds(20));

  static final int MAX_TOKENS = 1000;
  static final int MAX_CONNECTIONS = 4096;
  static final int MAX_STREAMS = 2048;
  static final int MAX_REQUEST_LINE_BYTES = 32 << 10;
  static final int MAX_HTTP_HEADER_BYTES = 64 << 10;
  static final int MAX_CONTROL_FRAME_BYTES = 8 << 10;
  static final int MAX_INFLATED_HEADER_BYTES = 16 << 10;
  static final int MAX_MESSAGE_BYTES = 16 << 20;
  static final int MAX_RESIZE_BYTES = 1 << 10;

  /** How many SPDY replies and WebSocket pongs may be queued for a client that does not read. */
  static final int MAX_UNSENT_CONTROL_FRAMES = 8192;

  /** The legacy WebSocket protocol has a one-byte channel index, and two channels per port. */
  static final int MAX_WEBSOCKET_PORTS = 127;
}
