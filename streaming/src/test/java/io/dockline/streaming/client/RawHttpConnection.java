package io.dockline.streaming.client;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import java.io.EOFException;
import java.io.IOException;
import java.io.OutputStream;
import java.net.Socket;
import java.net.SocketException;
import java.net.URI;
import java.nio.ByteBuffer;
import java.util.Arrays;

/** A connection on which a test writes the HTTP request itself. */
public final class RawHttpConnection implements AutoCloseable {
  public final Socket socket;

  public RawHttpConnection(String url) throws IOException {
    URI uri = URI.create(url);
    socket = new Socket(uri.getHost(), uri.getPort());
    socket.setSoTimeout(300_000);
    socket.setTcpNoDelay(true);
  }

  public static String[] getSpdyHeaders(String protocol) {
    return new String[] {
      "Connection: Upgrade", "Upgrade: SPDY/3.1", "X-Stream-Protocol-Version: " + protocol
    };
  }

  public static String[] getWebSocketHeaders(String protocol) {
    return new String[] {
      "Connection: keep-alive, Upgrade",
      "Upgrade: WebSocket",
      "Sec-WebSocket-Version: 13",
      "Sec-WebSocket-Key: AAECAwQFBgcICQoLDA0ODw==",
      "Sec-WebSocket-Protocol: " + protocol
    };
  }

  /** Sends one request on a new connection, and returns the status line and headers. */
  public static String sendSingleRequest(String method, String url, String... headers)
      throws IOException {
    try (RawHttpConnection http = new RawHttpConnection(url)) {
      return http.sendRequest(method, url, headers);
    }
  }

  /** Returns a masked frame with the FIN bit set. */
  public static byte[] encodeWebSocketFrame(int opcode, byte[] payload) {
    ByteBuffer frame = ByteBuffer.allocate(payload.length + 8).put((byte) (0x80 | opcode));
    if (payload.length < 126) {
      frame.put((byte) (0x80 | payload.length));
    } else {
      frame.put((byte) 0xfe).putShort((short) payload.length);
    }
    return Arrays.copyOf(frame.putInt(0).put(payload).array(), frame.position());
  }

  public String sendRequest(String method, String url, String... headers) throws IOException {
    String path = url.substring(url.indexOf('/', "http://".length()));
    StringBuilder text = new StringBuilder(method + " " + path + " HTTP/1.1\r\nHost: node\r\n");
    for (String header : headers) {
      text.append(header).append("\r\n");
    }
    write((text + "\r\n").getBytes(UTF_8));
    StringBuilder head = new StringBuilder();
    while (head.indexOf("\r\n\r\n") < 0) {
      int next = socket.getInputStream().read();
      if (next < 0) {
        throw new EOFException(head.toString());
      }
      head.append((char) next);
    }
    return head.toString();
  }

  public void write(byte[] bytes) throws IOException {
    socket.getOutputStream().write(bytes);
  }

  /** Reads until the server closes or resets the connection. */
  public void awaitClose() throws IOException {
    try {
      socket.getInputStream().transferTo(OutputStream.nullOutputStream());
    } catch (SocketException e) {
      assertThat(e).hasMessageContaining("reset");
    }
  }

  @Override
  public void close() throws IOException {
    socket.close();
  }
}
