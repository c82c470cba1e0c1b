package io.dockline.shim.grpc;

import io.dockline.shim.util.CriException;
import io.grpc.Metadata;
import io.grpc.ServerCall;
import io.grpc.Status;
import java.io.IOException;
import java.io.InputStream;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import java.util.function.BooleanSupplier;

/** The server's side of one call. One thread sends, and the event loop invokes the callbacks. */
final class ResponseWriter {
  private final ServerCall<?, InputStream> call;

  private final Semaphore readiness = new Semaphore(0);
  private boolean headersSent;

  ResponseWriter(ServerCall<?, InputStream> call) {
    this.call = call;
  }

  /** Sends the response headers, which must precede the first message. */
  private void sendHeadersOnce() {
    if (!headersSent) {
      headersSent = true;
      call.sendHeaders(new Metadata());
    }
  }

  void send(InputStream message) {
    sendHeadersOnce();
    call.sendMessage(message);
  }

  /** Sends one message of a stream, once the client has read the earlier ones. */
  void sendWhenReady(InputStream message) {
    sendHeadersOnce();
    try {
      while (!call.isReady()) {
        readiness.acquire();
      }
    } catch (InterruptedException e) {
      throw new CriException(CriException.Code.CANCELLED, "the call was cancelled", e);
    }
    call.sendMessage(message);
  }

  /**
   * Sends {@code message}, and blocks until the transport has written it. If {@code shouldAbort}
   * becomes true first, resets the stream, which frees the unwritten bytes, and returns false. The
   * method must be declared as server-streaming: gRPC flushes a unary response only on close.
   */
  boolean sendAndAwaitWrite(InputStream message, BooleanSupplier shouldAbort)
      throws InterruptedException {
    send(message);
    while (!call.isReady()) {
      if (!readiness.tryAcquire(1, TimeUnit.SECONDS) && shouldAbort.getAsBoolean()) {
        resetStream();
        return false;
      }
    }
    return true;
  }

  /**
   * {@link ServerCall#close} would queue its trailers behind the unwritten message. The only way to
   * make a {@link ServerCall} send RST_STREAM is a message that fails to serialize:
   * https://github.com/grpc/grpc-java/blob/062ba2ab91784cc4fbe05e11b104266fd870d2d2/core/src/main/java/io/grpc/internal/ServerCallImpl.java
   */
  @SuppressWarnings("InputStreamSlowMultibyteRead")
  private void resetStream() {
    call.sendMessage(
        new InputStream() {
          @Override
          public int read() throws IOException {
            throw new IOException("the response was aborted");
          }
        });
  }

  void close(Status status) {
    call.close(status, new Metadata());
  }

  void onReady() {
    readiness.drainPermits();
    readiness.release();
  }

  /** Wakes a sender, so that it sees the interrupt or the end of the call. */
  void onEnd() {
    readiness.release();
  }
}
