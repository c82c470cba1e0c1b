package io.dockline.bench;

import static io.dockline.test.fixture.Unchecked.callUnchecked;

import io.dockline.test.fixture.CriClient;
import io.grpc.CallOptions;
import io.grpc.ClientCall;
import io.grpc.Metadata;
import io.grpc.MethodDescriptor;
import io.grpc.Status;
import io.netty.channel.EventLoopGroup;
import io.netty.channel.MultiThreadIoEventLoopGroup;
import io.netty.channel.epoll.EpollIoHandler;
import io.netty.util.concurrent.DefaultThreadFactory;
import java.io.ByteArrayInputStream;
import java.io.InputStream;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;

/**
 * A CRI client that adds minimal overhead to a measurement. The timer runs on the event loop, from
 * sending the encoded request to receiving the last byte of the response, which is decoded
 * afterwards.
 */
final class TimingClient implements AutoCloseable {
  private static final EventLoopGroup EVENT_LOOP =
      new MultiThreadIoEventLoopGroup(
          1, new DefaultThreadFactory("bench", true), EpollIoHandler.newFactory());
  private static final int MAX_MESSAGE_BYTES = 256 << 20;

  /** A call's responses and its latency. */
  record TimedCall<R>(List<R> responses, double millis) {
    R getFirstResponse() {
      return responses.getFirst();
    }
  }

  private static final class ByteArrayMarshaller implements MethodDescriptor.Marshaller<byte[]> {
    @Override
    public InputStream stream(byte[] message) {
      return new ByteArrayInputStream(message);
    }

    @Override
    public byte[] parse(InputStream in) {
      byte[] message = new byte[callUnchecked(in::available)];
      callUnchecked(() -> in.readNBytes(message, 0, message.length));
      return message;
    }
  }

  /** The client for untimed calls, on the same connection. */
  final CriClient cri;

  TimingClient(Path socket) {
    cri =
        CriClient.connect(
            socket,
            builder ->
                builder
                    .eventLoopGroup(EVENT_LOOP)
                    .directExecutor()
                    .flowControlWindow(16 << 20)
                    .maxInboundMessageSize(MAX_MESSAGE_BYTES));
  }

  <Q, R> TimedCall<R> call(MethodDescriptor<Q, R> method, Q request) {
    byte[] encoded = callUnchecked(() -> method.streamRequest(request).readAllBytes());
    MethodDescriptor<byte[], byte[]> rawMethod =
        method.toBuilder(new ByteArrayMarshaller(), new ByteArrayMarshaller()).build();
    TimedCall<byte[]> timed =
        CompletableFuture.supplyAsync(() -> sendRequest(rawMethod, encoded), EVENT_LOOP)
            .join()
            .join();
    return new TimedCall<>(
        timed.responses().stream()
            .map(response -> method.parseResponse(new ByteArrayInputStream(response)))
            .toList(),
        timed.millis());
  }

  private CompletableFuture<TimedCall<byte[]>> sendRequest(
      MethodDescriptor<byte[], byte[]> method, byte[] request) {
    CompletableFuture<TimedCall<byte[]>> result = new CompletableFuture<>();
    List<byte[]> responses = new ArrayList<>();
    ClientCall<byte[], byte[]> call = cri.getChannel().newCall(method, CallOptions.DEFAULT);
    long startNanos = System.nanoTime();
    call.start(
        new ClientCall.Listener<>() {
          @Override
          public void onMessage(byte[] response) {
            responses.add(response);
          }

          @Override
          public void onClose(Status status, Metadata trailers) {
            if (status.isOk()) {
              result.complete(
                  new TimedCall<>(responses, BenchmarkRunner.getMillisSince(startNanos)));
            } else {
              result.completeExceptionally(status.asRuntimeException());
            }
          }
        },
        new Metadata());
    call.request(Integer.MAX_VALUE);
    call.sendMessage(request);
    call.halfClose();
    return result;
  }

  @Override
  public void close() {
    cri.close();
  }
}
