package io.dockline.shim.grpc;

import io.dockline.shim.util.CriException;
import io.dockline.shim.util.EncodedListResponse;
import io.grpc.Drainable;
import io.grpc.KnownLength;
import io.grpc.MethodDescriptor;
import io.grpc.MethodDescriptor.Marshaller;
import io.grpc.StatusRuntimeException;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.util.function.Supplier;

/** Marshallers that pass responses as bytes, so that a cached list is not encoded again. */
final class Marshallers {
  private static final class EncodedMessage extends ByteArrayInputStream
      implements KnownLength, Drainable {
    EncodedMessage(byte[] message) {
      super(message);
    }

    @Override
    public int drainTo(OutputStream target) throws IOException {
      int length = count - pos;
      target.write(buf, pos, length);
      pos = count;
      return length;
    }
  }

  private static final class ResponseMarshaller implements Marshaller<InputStream> {
    @Override
    public InputStream stream(InputStream response) {
      return response;
    }

    @Override
    public InputStream parse(InputStream response) {
      return response;
    }
  }

  /** Defers a parse failure, so that the call fails with INVALID_ARGUMENT instead of INTERNAL. */
  private record RequestMarshaller<Q>(Marshaller<Q> delegate) implements Marshaller<Supplier<Q>> {
    @Override
    public InputStream stream(Supplier<Q> request) {
      return delegate.stream(request.get());
    }

    @Override
    public Supplier<Q> parse(InputStream bytes) {
      try {
        Q request = delegate.parse(bytes);
        return () -> request;
      } catch (StatusRuntimeException e) {
        return () -> {
          throw CriException.invalidArgument("the request", "malformed: " + e.getCause());
        };
      }
    }
  }

  private Marshallers() {}

  static InputStream toStream(EncodedListResponse response) {
    return new EncodedMessage(response.getBytes());
  }

  /** Returns {@code method} with these marshallers, under the path {@code fullMethodName}. */
  static <Q> MethodDescriptor<Supplier<Q>, InputStream> adapt(
      MethodDescriptor<Q, ?> method, String fullMethodName) {
    return method.toBuilder(
            new RequestMarshaller<>(method.getRequestMarshaller()), new ResponseMarshaller())
        .setFullMethodName(fullMethodName)
        .build();
  }
}
