package io.dockline.streaming;

import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * A protocol that a client can request.
 *
 * @param version of the remote command protocol: 3 adds resizes, 4 the JSON status, and 5 the
 *     WebSocket close signal
 */
record Protocol(String name, Framing framing, int version) {
  enum Framing {
    SPDY,
    BINARY,
    BASE64,
    TUNNEL
  }

  private static final Protocol UNNAMED = new Protocol("", Framing.BINARY, 1);
  private static final Protocol V4 = new Protocol("v4.channel.k8s.io", Framing.BINARY, 4);
  private static final Protocol V4_BASE64 =
      new Protocol("v4.base64.channel.k8s.io", Framing.BASE64, 4);
  private static final Protocol V5 = new Protocol("v5.channel.k8s.io", Framing.BINARY, 5);

  private static final List<Protocol> SPDY_COMMAND =
      List.of(
          new Protocol(V5.name(), Framing.SPDY, 5),
          new Protocol(V4.name(), Framing.SPDY, 4),
          new Protocol("v3.channel.k8s.io", Framing.SPDY, 3),
          new Protocol("v2.channel.k8s.io", Framing.SPDY, 2),
          new Protocol("channel.k8s.io", Framing.SPDY, 1));
  private static final List<Protocol> WEBSOCKET_COMMAND =
      List.of(
          V5,
          V4,
          V4_BASE64,
          new Protocol("channel.k8s.io", Framing.BINARY, 1),
          new Protocol("base64.channel.k8s.io", Framing.BASE64, 1));
  private static final List<Protocol> SPDY_PORT_FORWARD =
      List.of(new Protocol("portforward.k8s.io", Framing.SPDY, 1));
  private static final List<Protocol> WEBSOCKET_PORT_FORWARD =
      List.of(new Protocol("SPDY/3.1+portforward.k8s.io", Framing.TUNNEL, 1), V4, V4_BASE64);

  static List<Protocol> listSupported(StreamRequest request, boolean webSocket) {
    return switch (request) {
      case StreamRequest.RemoteCommand _ -> webSocket ? WEBSOCKET_COMMAND : SPDY_COMMAND;
      case StreamRequest.PortForward _ -> webSocket ? WEBSOCKET_PORT_FORWARD : SPDY_PORT_FORWARD;
    };
  }

  /** Returns the first supported protocol in {@code offered}, which may be empty for WebSocket. */
  static @Nullable Protocol selectProtocol(
      List<String> offered, StreamRequest request, boolean webSocket) {
    if (offered.isEmpty() && webSocket) {
      return UNNAMED;
    }
    for (String name : offered) {
      for (Protocol protocol : listSupported(request, webSocket)) {
        if (protocol.name().equals(name)) {
          return protocol;
        }
      }
    }
    return null;
  }

  boolean hasSpdyStreams() {
    return framing == Framing.SPDY || framing == Framing.TUNNEL;
  }
}
