package io.dockline.streaming;

import static io.netty.handler.codec.http.HttpHeaderNames.CONNECTION;
import static io.netty.handler.codec.http.HttpHeaderNames.SEC_WEBSOCKET_ACCEPT;
import static io.netty.handler.codec.http.HttpHeaderNames.SEC_WEBSOCKET_KEY;
import static io.netty.handler.codec.http.HttpHeaderNames.SEC_WEBSOCKET_PROTOCOL;
import static io.netty.handler.codec.http.HttpHeaderNames.SEC_WEBSOCKET_VERSION;
import static io.netty.handler.codec.http.HttpHeaderNames.UPGRADE;
import static java.nio.charset.StandardCharsets.UTF_8;

import io.netty.buffer.Unpooled;
import io.netty.handler.codec.http.DefaultFullHttpResponse;
import io.netty.handler.codec.http.FullHttpResponse;
import io.netty.handler.codec.http.HttpHeaderNames;
import io.netty.handler.codec.http.HttpHeaders;
import io.netty.handler.codec.http.HttpMethod;
import io.netty.handler.codec.http.HttpRequest;
import io.netty.handler.codec.http.HttpResponseStatus;
import io.netty.handler.codec.http.HttpVersion;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.util.Arrays;
import java.util.Base64;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** The response to an upgrade request. {@code protocol} is null if the request is rejected. */
record UpgradeResult(FullHttpResponse response, @Nullable Protocol protocol) {
  private static final String SPDY = "SPDY/3.1";
  private static final String STREAM_PROTOCOL = "X-Stream-Protocol-Version";
  private static final String WEBSOCKET_GUID = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11";

  static UpgradeResult negotiate(HttpRequest httpRequest, StreamRequest request) {
    if (!httpRequest.method().equals(HttpMethod.GET)
        && !httpRequest.method().equals(HttpMethod.POST)) {
      return reject(
          HttpResponseStatus.METHOD_NOT_ALLOWED,
          "method is %s, expected GET or POST".formatted(httpRequest.method()));
    }
    HttpHeaders headers = httpRequest.headers();
    boolean webSocket = headers.containsValue(UPGRADE, "websocket", true);
    if (!headers.containsValue(CONNECTION, "upgrade", true)
        || !(webSocket || headers.containsValue(UPGRADE, SPDY, true))) {
      return rejectBadRequest("the request must upgrade to SPDY/3.1 or to websocket");
    }
    CharSequence protocolHeader = webSocket ? SEC_WEBSOCKET_PROTOCOL : STREAM_PROTOCOL;
    List<String> offered =
        headers.getAll(protocolHeader).stream()
            .flatMap(value -> Arrays.stream(value.split(",")))
            .map(String::strip)
            .filter(name -> !name.isEmpty())
            .toList();
    Protocol protocol = Protocol.selectProtocol(offered, request, webSocket);
    if (protocol == null) {
      return offered.isEmpty()
          ? rejectBadRequest("the header " + STREAM_PROTOCOL + " is required")
          : rejectUnsupportedProtocols(Protocol.listSupported(request, webSocket));
    }
    if (request instanceof StreamRequest.PortForward portForward
        && !protocol.hasSpdyStreams()
        && (portForward.ports().isEmpty()
            || portForward.ports().size() > Limits.MAX_WEBSOCKET_PORTS)) {
      return rejectBadRequest(
          "the PortForward request has %d ports, expected 1 to %d for this protocol"
              .formatted(portForward.ports().size(), Limits.MAX_WEBSOCKET_PORTS));
    }
    FullHttpResponse response =
        new DefaultFullHttpResponse(
            HttpVersion.HTTP_1_1, HttpResponseStatus.SWITCHING_PROTOCOLS, Unpooled.EMPTY_BUFFER);
    response.headers().set(CONNECTION, "Upgrade").set(UPGRADE, webSocket ? "websocket" : SPDY);
    if (!protocol.name().isEmpty()) {
      response.headers().set(protocolHeader, protocol.name());
    }
    if (webSocket) {
      String key = headers.get(SEC_WEBSOCKET_KEY);
      if (key == null || !"13".equals(headers.get(SEC_WEBSOCKET_VERSION))) {
        return rejectBadRequest(
            "a WebSocket needs Sec-WebSocket-Key, and Sec-WebSocket-Version 13");
      }
      response.headers().set(SEC_WEBSOCKET_ACCEPT, computeAcceptKey(key));
    }
    return new UpgradeResult(response, protocol);
  }

  static UpgradeResult reject(HttpResponseStatus status, String reason) {
    FullHttpResponse response =
        new DefaultFullHttpResponse(
            HttpVersion.HTTP_1_1, status, Unpooled.wrappedBuffer((reason + "\n").getBytes(UTF_8)));
    response
        .headers()
        .set(CONNECTION, "close")
        .set(HttpHeaderNames.CONTENT_TYPE, "text/plain; charset=utf-8")
        .setInt(HttpHeaderNames.CONTENT_LENGTH, response.content().readableBytes());
    return new UpgradeResult(response, null);
  }

  private static UpgradeResult rejectBadRequest(String reason) {
    return reject(HttpResponseStatus.BAD_REQUEST, reason);
  }

  private static UpgradeResult rejectUnsupportedProtocols(List<Protocol> supported) {
    List<String> names = supported.stream().map(Protocol::name).toList();
    UpgradeResult rejection =
        reject(HttpResponseStatus.FORBIDDEN, "no protocol in common: the server supports " + names);
    rejection.response().headers().add("X-Accepted-Stream-Protocol-Versions", names);
    return rejection;
  }

  private static String computeAcceptKey(String key) {
    try {
      byte[] digest =
          MessageDigest.getInstance("SHA-1").digest((key + WEBSOCKET_GUID).getBytes(UTF_8));
      return Base64.getEncoder().encodeToString(digest);
    } catch (NoSuchAlgorithmException e) {
      throw new IllegalStateException(e);
    }
  }
}
