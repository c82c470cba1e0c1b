package io.dockline.shim.app.aot;

import com.google.protobuf.Message;
import com.google.protobuf.TextFormat;
import io.dockline.api.v1.ImageServiceGrpc;
import io.dockline.api.v1.RuntimeServiceGrpc;
import io.dockline.shim.grpc.CriChannels;
import io.grpc.CallOptions;
import io.grpc.Channel;
import io.grpc.MethodDescriptor;
import io.grpc.MethodDescriptor.PrototypeMarshaller;
import io.grpc.StatusRuntimeException;
import io.grpc.stub.ClientCalls;
import java.nio.file.Path;
import java.util.Objects;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;

/** The AOT training run's CRI client. Requests and responses are in protobuf text format. */
final class TextClient {
  /** In a cross build, the server is emulated. */
  private static final int CALL_TIMEOUT_MINUTES = 15;

  private final Channel channel;

  TextClient(Path socket) {
    channel = CriChannels.createChannel(socket);
  }

  /** Waits for the server, then calls RPC {@code name}. A failure is printed and returns "". */
  String call(String name, String request) {
    MethodDescriptor<?, ?> method =
        Stream.of(
                RuntimeServiceGrpc.getServiceDescriptor(), ImageServiceGrpc.getServiceDescriptor())
            .flatMap(service -> service.getMethods().stream())
            .filter(candidate -> name.equals(candidate.getBareMethodName()))
            .findAny()
            .orElseThrow();
    try {
      return TextFormat.printer().printToString((Message) call(method, request));
    } catch (StatusRuntimeException | TextFormat.ParseException e) {
      System.err.println(name + ": " + e.getMessage());
      return "";
    }
  }

  private <Q> Object call(MethodDescriptor<Q, ?> method, String text)
      throws TextFormat.ParseException {
    PrototypeMarshaller<Q> requests = (PrototypeMarshaller<Q>) method.getRequestMarshaller();
    Message.Builder request =
        ((Message) Objects.requireNonNull(requests.getMessagePrototype())).toBuilder();
    TextFormat.merge(text, request);
    return ClientCalls.blockingUnaryCall(
        channel,
        method,
        CallOptions.DEFAULT
            .withWaitForReady()
            .withDeadlineAfter(CALL_TIMEOUT_MINUTES, TimeUnit.MINUTES),
        requests.getMessageClass().cast(request.build()));
  }
}
