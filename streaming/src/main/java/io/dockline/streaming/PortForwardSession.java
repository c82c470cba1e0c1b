package io.dockline.streaming;

import io.netty.buffer.ByteBuf;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.Future;
import org.jspecify.annotations.Nullable;

/**
 * A port-forward session: pairs the client's data and error streams into {@link
 * ForwardedConnection}s, which share {@link #MAX_QUEUED_UPLOAD_BYTES}.
 *
 * <p>The protocol has no per-stream flow control. A connection whose pod does not read therefore
 * fills the upload queue, blocks the session, and is reset after {@link Limits#stallTimeout}.
 */
final class PortForwardSession implements Session {
  private static final int MAX_QUEUED_UPLOAD_BYTES = 4 << 20;

  /** The approximate memory cost of a queued write, apart from its payload. */
  private static final int WRITE_OVERHEAD_BYTES = 256;

  private final Transport transport;
  private final StreamRequest.PortForward request;
  private final Limits limits;
  private final boolean legacy;
  private final Map<String, ForwardedConnection> unpairedConnections = new HashMap<>();
  private final Set<ForwardedConnection> connections = new HashSet<>();
  private final Set<ForwardedConnection> unflushedConnections = new HashSet<>();
  private long queuedUploadBytes;
  private @Nullable Future<?> stallTimer;

  PortForwardSession(
      Transport transport, StreamRequest.PortForward request, Protocol protocol, Limits limits) {
    this.transport = transport;
    this.request = request;
    this.limits = limits;
    legacy = !protocol.hasSpdyStreams();
  }

  @Override
  public MultiplexedStream.Listener onStreamOpened(
      MultiplexedStream stream, MultiplexedStream.Headers headers) {
    boolean isData = headers.type().equals("data");
    if (!isData && !headers.type().equals("error")) {
      throw new ProtocolViolationException(
          "streamtype is \"%s\", expected data or error".formatted(headers.type()));
    }
    int port = parsePort(headers.port());
    // A client that sends no requestid opens the two streams of a pair consecutively.
    String requestId = headers.requestId();
    ForwardedConnection connection = unpairedConnections.remove(requestId);
    if (connection == null) {
      connection = new ForwardedConnection(this, transport, port, limits.setupTimeout());
      connections.add(connection);
      unpairedConnections.put(requestId, connection);
    }
    connection.addStream(stream, isData, request);
    return isData ? connection : ByteBuf::release;
  }

  private static int parsePort(String text) {
    int port = text.matches("[0-9]{1,5}") ? Integer.parseInt(text) : 0;
    if (port < 1 || port > 0xffff) {
      throw new ProtocolViolationException(
          "port is \"%s\", expected a number from 1 to 65535".formatted(text));
    }
    return port;
  }

  /**
   * Whether this is the legacy WebSocket protocol, which has one connection per port, has no
   * half-close, and ends with its last connection.
   */
  boolean isLegacy() {
    return legacy;
  }

  /** Adds {@code data} to the queued total, and returns the cost for {@link #releaseUpload}. */
  int reserveUpload(ForwardedConnection connection, ByteBuf data) {
    int cost = data.readableBytes() + WRITE_OVERHEAD_BYTES;
    queuedUploadBytes += cost;
    unflushedConnections.add(connection);
    if (queuedUploadBytes > MAX_QUEUED_UPLOAD_BYTES) {
      transport.setAutoRead(false);
      scheduleStallCheck();
    }
    return cost;
  }

  void releaseUpload(int cost) {
    queuedUploadBytes -= cost;
    if (queuedUploadBytes <= MAX_QUEUED_UPLOAD_BYTES) {
      transport.setAutoRead(true);
    }
  }

  private void scheduleStallCheck() {
    if (stallTimer == null) {
      stallTimer =
          transport.scheduleTask(limits.stallTimeout().dividedBy(4), this::resetStalledConnections);
    }
  }

  private void resetStalledConnections() {
    stallTimer = null;
    for (ForwardedConnection connection : List.copyOf(connections)) {
      if (queuedUploadBytes > MAX_QUEUED_UPLOAD_BYTES
          && connections.size() > 1
          && connection.isStalled(limits.stallTimeout())) {
        connection.abortWithError(
            "the pod did not read for %ds, which blocks the session's other connections"
                .formatted(limits.stallTimeout().toSeconds()));
      }
    }
    if (queuedUploadBytes > MAX_QUEUED_UPLOAD_BYTES) {
      scheduleStallCheck();
    }
  }

  void removeConnection(ForwardedConnection connection) {
    connections.remove(connection);
    unpairedConnections.values().remove(connection);
    if (legacy && connections.isEmpty()) {
      transport.closeGracefully();
    }
  }

  @Override
  public void onReadComplete() {
    if (!unflushedConnections.isEmpty()) {
      List<ForwardedConnection> written = List.copyOf(unflushedConnections);
      unflushedConnections.clear();
      written.forEach(ForwardedConnection::flush);
    }
  }

  @Override
  public void onWritabilityChanged(boolean writable) {
    connections.forEach(connection -> connection.setAutoRead(writable));
  }

  @Override
  public void onClosed() {
    List.copyOf(connections).forEach(ForwardedConnection::onReset);
    if (stallTimer != null) {
      stallTimer.cancel(false);
    }
  }
}
