package io.dockline.shim.grpc;

import com.google.protobuf.Descriptors.ServiceDescriptor;
import io.dockline.api.v1.RuntimeServiceGrpc;
import io.dockline.api.v1alpha2.CriProto;
import io.dockline.shim.grpc.CallDispatcher.Mode;
import io.dockline.shim.grpc.CallDispatcher.Route;
import io.dockline.shim.monitor.DockerHealthMonitor;
import io.dockline.shim.util.EncodedListResponse;
import io.dockline.shim.util.Parallel;
import io.dockline.shim.util.Telemetry;
import io.grpc.HandlerRegistry;
import io.grpc.MethodDescriptor;
import io.grpc.ServerCallHandler;
import io.grpc.ServerMethodDefinition;
import java.io.InputStream;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.function.BiConsumer;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.function.Predicate;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * The table of RPCs, filled by one thread before the server starts. A method is registered by its
 * v1 descriptor, and is also served under its v1alpha2 path if that version has it.
 */
public final class MethodRegistry {
  private static final int STREAM_BATCH_BYTES = 1 << 20;

  /** The runtime RPCs that can respond before Docker has been reached. */
  private static final Set<String> METHODS_WITHOUT_SYNC =
      Set.of(
          "Version",
          "Status",
          "RuntimeConfig",
          "UpdateRuntimeConfig",
          "ExecSync",
          "Exec",
          "CheckpointContainer",
          "ListMetricDescriptors");

  private final Map<String, ServerMethodDefinition<?, ?>> methodsByPath = new HashMap<>();
  private final DockerHealthMonitor health;
  private final CallDispatcher dispatcher;

  public MethodRegistry(DockerHealthMonitor health, Telemetry telemetry) {
    this.health = health;
    dispatcher = new CallDispatcher(health, telemetry);
  }

  <Q, R> void addUnary(Mode mode, MethodDescriptor<Q, R> method, Function<Q, R> handler) {
    add(
        mode,
        method,
        (request, writer) -> writer.send(method.streamResponse(handler.apply(request))));
  }

  /** Adds a read of the store that is {@link Mode#INLINE}, except for requests that block. */
  <Q, R> void addInlineUnless(
      Predicate<Q> blocks, MethodDescriptor<Q, R> method, Function<Q, R> handler) {
    addCached(
        method,
        request ->
            health.hasSynced() && !blocks.test(request)
                ? Optional.of(handler.apply(request))
                : Optional.empty(),
        handler,
        method::streamResponse);
  }

  /** Adds a {@link Mode#BLOCKING} method whose response is an empty message. */
  <Q> void addCommand(MethodDescriptor<Q, ?> method, Consumer<Q> handler) {
    addList(
        Mode.BLOCKING,
        method,
        request -> {
          handler.accept(request);
          return EncodedListResponse.EMPTY;
        });
  }

  <Q> void addList(
      Mode mode, MethodDescriptor<Q, ?> method, Function<Q, EncodedListResponse> handler) {
    add(
        mode,
        method,
        (request, writer) -> writer.send(Marshallers.toStream(handler.apply(request))));
  }

  /** Adds a read that tries {@code fromCache}, which must not block, before {@code handler}. */
  <Q, R> void addCached(
      MethodDescriptor<Q, ?> method,
      Function<Q, Optional<R>> fromCache,
      Function<Q, R> handler,
      Function<R, InputStream> encoder) {
    add(
        Mode.BLOCKING,
        method,
        request -> fromCache.apply(request).map(encoder),
        (request, writer) -> writer.send(encoder.apply(handler.apply(request))));
  }

  /** Adds the streaming variant of a list. {@code handler} may do file I/O. */
  <Q> void addStreamingList(
      MethodDescriptor<Q, ?> method, Function<Q, EncodedListResponse> handler) {
    add(
        Mode.CANCELLABLE,
        method,
        (request, writer) ->
            Parallel.start(() -> handler.apply(request))
                .get()
                .splitIntoBatches(STREAM_BATCH_BYTES)
                .forEach(batch -> writer.sendWhenReady(Marshallers.toStream(batch))));
  }

  <Q> void add(Mode mode, MethodDescriptor<Q, ?> method, BiConsumer<Q, ResponseWriter> handler) {
    add(mode, method, _ -> Optional.empty(), handler);
  }

  private <Q> void add(
      Mode mode,
      MethodDescriptor<Q, ?> method,
      Function<Q, Optional<InputStream>> fastPath,
      BiConsumer<Q, ResponseWriter> handler) {
    String name = String.valueOf(method.getBareMethodName());
    boolean isRuntimeService = RuntimeServiceGrpc.SERVICE_NAME.equals(method.getServiceName());
    boolean needsSync = isRuntimeService && !METHODS_WITHOUT_SYNC.contains(name);
    ServerCallHandler<Supplier<Q>, InputStream> callHandler =
        dispatcher.newCallHandler(new Route<>(name, mode, needsSync, fastPath, handler));
    List<String> paths = new ArrayList<>(List.of(method.getFullMethodName()));
    ServiceDescriptor v1alpha2 =
        CriProto.getDescriptor()
            .findServiceByName(isRuntimeService ? "RuntimeService" : "ImageService");
    if (v1alpha2.findMethodByName(name) != null) {
      paths.add(v1alpha2.getFullName() + "/" + name);
    }
    for (String path : paths) {
      methodsByPath.put(
          path, ServerMethodDefinition.create(Marshallers.adapt(method, path), callHandler));
    }
  }

  CallDispatcher getDispatcher() {
    return dispatcher;
  }

  HandlerRegistry toHandlerRegistry() {
    return new HandlerRegistry() {
      @Override
      public @Nullable ServerMethodDefinition<?, ?> lookupMethod(
          String path, @Nullable String authority) {
        return methodsByPath.get(path);
      }
    };
  }
}
