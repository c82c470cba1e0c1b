package io.dockline.streaming;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.netty.buffer.ByteBuf;
import io.netty.buffer.Unpooled;
import io.netty.channel.ChannelHandlerContext;
import io.netty.channel.ChannelInboundHandlerAdapter;
import io.netty.channel.epoll.EpollSocketChannel;
import io.netty.channel.socket.ChannelInputShutdownEvent;
import io.netty.util.concurrent.Future;
import java.net.ConnectException;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.Queue;
import org.jspecify.annotations.Nullable;

/** Relays a data stream to a socket in the pod. Each direction closes independently. */
@SuppressWarnings("FutureReturnValueIgnored")
final class ForwardedConnection extends ChannelInboundHandlerAdapter
    implements MultiplexedStream.Listener {
  private record Upload(ByteBuf data, int cost) {}

  private final PortForwardSession session;
  private final Transport transport;
  private final int port;
  private final Future<?> pairingTimer;

  /** Data that the client sent before {@link #socket} was connected. */
  private final Queue<Upload> pendingUploads = new ArrayDeque<>();

  private @Nullable MultiplexedStream dataStream;
  private @Nullable MultiplexedStream errorStream;
  private @Nullable EpollSocketChannel socket;
  private int unwrittenUploadCount;
  private long lastProgressNanos;
  private boolean clientEof;
  private boolean podEof;
  private boolean closed;

  ForwardedConnection(
      PortForwardSession session, Transport transport, int port, Duration pairingTimeout) {
    this.session = session;
    this.transport = transport;
    this.port = port;
    pairingTimer =
        transport.scheduleTask(
            pairingTimeout,
            () ->
                abortWithError(
                    "the client did not open both the data and the error stream within %ds"
                        .formatted(pairingTimeout.toSeconds())));
  }

  void addStream(MultiplexedStream stream, boolean isData, StreamRequest.PortForward request) {
    if ((isData ? dataStream : errorStream) != null) {
      throw new ProtocolViolationException(
          "duplicate %s stream for port %d".formatted(isData ? "data" : "error", port));
    }
    if (isData) {
      dataStream = stream;
    } else {
      errorStream = stream;
    }
    if (dataStream != null && errorStream != null) {
      pairingTimer.cancel(false);
      Future<EpollSocketChannel> connectResult =
          LoopbackConnector.connect(transport.getEventLoop(), request, port);
      connectResult.addListener(
          _ -> {
            if (connectResult.isSuccess()) {
              onConnected(connectResult.getNow());
            } else {
              abortWithError(
                  "" + connectResult.cause().getMessage(),
                  !(connectResult.cause() instanceof ConnectException));
            }
          });
    }
  }

  private void onConnected(EpollSocketChannel channel) {
    if (closed) {
      channel.close();
      return;
    }
    socket = channel;
    channel.pipeline().addLast(this);
    while (!pendingUploads.isEmpty()) {
      writeUpload(channel, pendingUploads.remove());
    }
    channel.flush();
    setAutoRead(transport.getChannel().isWritable());
    propagateEof();
  }

  @Override
  public void onData(ByteBuf bytes) {
    if (closed) {
      bytes.release();
      return;
    }
    if (unwrittenUploadCount++ == 0) {
      lastProgressNanos = System.nanoTime();
    }
    Upload upload = new Upload(bytes, session.reserveUpload(this, bytes));
    if (socket == null) {
      pendingUploads.add(upload);
    } else {
      writeUpload(socket, upload);
    }
  }

  /** A failed write needs no handling here: the next read fails too. */
  private void writeUpload(EpollSocketChannel channel, Upload upload) {
    channel
        .write(upload.data())
        .addListener(
            _ -> {
              unwrittenUploadCount--;
              lastProgressNanos = System.nanoTime();
              session.releaseUpload(upload.cost());
              propagateEof();
            });
  }

  void flush() {
    if (socket != null) {
      socket.flush();
    }
  }

  void setAutoRead(boolean autoRead) {
    if (socket != null && !podEof) {
      socket.config().setAutoRead(autoRead);
    }
  }

  boolean isStalled(Duration timeout) {
    return unwrittenUploadCount > 0 && System.nanoTime() - lastProgressNanos > timeout.toNanos();
  }

  @Override
  public void onEof() {
    clientEof = true;
    propagateEof();
  }

  /** Applies {@link #clientEof} and {@link #podEof} once all uploads are written. */
  private void propagateEof() {
    if (closed || socket == null || unwrittenUploadCount > 0) {
      return;
    }
    if (podEof && (clientEof || socket.isOutputShutdown() || session.isLegacy())) {
      close();
    } else if (clientEof && !socket.isOutputShutdown()) {
      socket.shutdownOutput();
    }
  }

  @Override
  public void onReset() {
    if (socket != null && socket.isOpen() && !podEof) {
      // Sends a TCP RST, so that the pod does not treat a partial upload as complete.
      socket.config().setSoLinger(0);
    }
    close();
  }

  @Override
  public void channelRead(ChannelHandlerContext ctx, Object message) {
    ByteBuf bytes = (ByteBuf) message;
    if (dataStream == null || closed) {
      bytes.release();
    } else {
      dataStream.write(bytes);
      transport.flush();
    }
  }

  @Override
  public void userEventTriggered(ChannelHandlerContext ctx, Object event) {
    if (event instanceof ChannelInputShutdownEvent && dataStream != null && errorStream != null) {
      podEof = true;
      // Older clients keep their local socket open until the error stream closes too.
      dataStream.closeOutput();
      errorStream.closeOutput();
      transport.flush();
      propagateEof();
    }
  }

  /** A connection reset by the pod is routine, so it is not logged. */
  @Override
  public void exceptionCaught(ChannelHandlerContext ctx, Throwable cause) {
    writeError("" + cause.getMessage(), false);
    close();
  }

  @Override
  public void channelInactive(ChannelHandlerContext ctx) {
    close();
  }

  void abortWithError(String reason) {
    abortWithError(reason, false);
  }

  private void abortWithError(String reason, boolean networkUnavailable) {
    if (!closed) {
      transport.logWarning("port " + port + ": " + reason);
      writeError(reason, networkUnavailable);
      onReset();
    }
  }

  /** Any text on an error stream makes a SPDY client close all its connections. */
  private void writeError(String reason, boolean networkUnavailable) {
    if (!closed && errorStream != null && (networkUnavailable || session.isLegacy())) {
      String text = "forward port " + port + ": " + reason;
      errorStream.write(Unpooled.wrappedBuffer(text.getBytes(UTF_8)));
    }
  }

  private void close() {
    if (closed) {
      return;
    }
    closed = true;
    pairingTimer.cancel(false);
    for (Upload upload : pendingUploads) {
      upload.data().release();
      session.releaseUpload(upload.cost());
    }
    pendingUploads.clear();
    if (socket != null) {
      socket.close();
    }
    if (errorStream != null) {
      errorStream.closeOutput();
      errorStream.reset();
    }
    if (dataStream != null) {
      dataStream.reset();
    }
    transport.flush();
    session.removeConnection(this);
  }
}
