package io.dockline.shim.grpc;

import io.dockline.shim.monitor.DockerHealthMonitor;
import io.dockline.shim.util.CriException;
import io.dockline.shim.util.CriException.Code;
import io.dockline.shim.util.Deadline;
import io.dockline.shim.util.TaskExecutors;
import io.dockline.shim.util.Telemetry;
import io.grpc.ServerCall;
import io.grpc.ServerCallHandler;
import io.grpc.Status;
import java.io.InputStream;
import java.time.Duration;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Semaphore;
import java.util.function.BiConsumer;
import java.util.function.Function;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/** Runs each call on the thread that its {@link Mode} needs, and closes it. Thread-safe. */
final class CallDispatcher {
  /** The limit is per RPC, so that a flood of one, such as ExecSync, cannot block the others. */
  private static final int MAX_CONCURRENT_CALLS = 4096;

  /** Where a handler runs, and what a client's disconnect does to it. */
  enum Mode {
    /** On the transport's event loop. The handler must not block. */
    INLINE,
    /**
     * On a platform thread, to its end even if the client disconnects: no change is left partial.
     */
    BLOCKING,
    /** On a virtual thread, which is interrupted if the client disconnects. No file I/O. */
    CANCELLABLE,
    /** As {@link #CANCELLABLE}, and also interrupted when the server stops. */
    UNBOUNDED_STREAM
  }

  /**
   * One RPC.
   *
   * @param needsSync whether a call waits until the store has been compared with Docker
   * @param fastPath returns the response from memory, on the event loop, instead of {@code handler}
   */
  record Route<Q>(
      String name,
      Mode mode,
      boolean needsSync,
      Function<Q, Optional<InputStream>> fastPath,
      BiConsumer<Q, ResponseWriter> handler) {}

  private final GrpcStatusMapper statusMapper = new GrpcStatusMapper();
  private final Set<Call<?>> activeCalls = ConcurrentHashMap.newKeySet();
  private final DockerHealthMonitor health;
  private final Telemetry telemetry;
  private volatile boolean stopping;

  CallDispatcher(DockerHealthMonitor health, Telemetry telemetry) {
    this.health = health;
    this.telemetry = telemetry;
  }

  <Q> ServerCallHandler<Supplier<Q>, InputStream> newCallHandler(Route<Q> route) {
    Semaphore permits = new Semaphore(MAX_CONCURRENT_CALLS);
    return (call, _) -> {
      call.request(1);
      return new Call<>(route, permits, new ResponseWriter(call));
    };
  }

  /** Interrupts the unbounded streams, and waits up to {@code timeout} for all calls to finish. */
  void drain(Duration timeout) {
    stopping = true;
    activeCalls.stream()
        .filter(call -> call.route.mode() == Mode.UNBOUNDED_STREAM)
        .forEach(Call::interrupt);
    Deadline.after(timeout).waitUntil(activeCalls::isEmpty, Duration.ofMillis(10));
  }

  private final class Call<Q> extends ServerCall.Listener<Supplier<Q>> {
    private final long startNanos = System.nanoTime();
    private final Route<Q> route;
    private final Semaphore permits;
    private final ResponseWriter writer;
    private Supplier<Q> request =
        () -> {
          throw CriException.invalidArgument("the request", "missing");
        };

    /** Set for the modes that can be interrupted. */
    private volatile @Nullable Thread virtualThread;

    Call(Route<Q> route, Semaphore permits, ResponseWriter writer) {
      this.route = route;
      this.permits = permits;
      this.writer = writer;
    }

    @Override
    public void onMessage(Supplier<Q> message) {
      request = message;
    }

    @Override
    public void onHalfClose() {
      if (tryFastPath()) {
        return;
      }
      if (route.mode() == Mode.INLINE && health.hasSynced()) {
        runHandler();
      } else if (permits.tryAcquire()) {
        activeCalls.add(this);
        startWorker();
      } else {
        fail(
            new CriException(
                Code.RESOURCE_EXHAUSTED,
                "%d %s calls are already in progress"
                    .formatted(MAX_CONCURRENT_CALLS, route.name())));
      }
    }

    @Override
    public void onReady() {
      writer.onReady();
    }

    @Override
    public void onComplete() {
      writer.onEnd();
    }

    @Override
    public void onCancel() {
      writer.onEnd();
      interrupt();
    }

    private void interrupt() {
      Thread thread = virtualThread;
      if (thread != null) {
        thread.interrupt();
      }
    }

    /** Returns whether the call has been closed. */
    private boolean tryFastPath() {
      Optional<InputStream> response;
      try {
        response = route.fastPath().apply(request.get());
      } catch (RuntimeException e) {
        fail(e);
        return true;
      }
      if (response.isPresent()) {
        writer.send(response.get());
        close(Status.OK);
      }
      return response.isPresent();
    }

    private void startWorker() {
      Runnable worker =
          () -> {
            try {
              runHandler();
            } finally {
              activeCalls.remove(this);
              permits.release();
            }
          };
      if (route.mode() == Mode.INLINE || route.mode() == Mode.BLOCKING) {
        TaskExecutors.BLOCKING.execute(worker);
      } else {
        virtualThread = Thread.startVirtualThread(worker);
      }
    }

    private void runHandler() {
      try {
        if (route.needsSync() && !health.hasSynced()) {
          health.awaitSynced();
        }
        route.handler().accept(request.get(), writer);
        if (stopping && route.mode() == Mode.UNBOUNDED_STREAM) {
          throw new CriException(Code.UNAVAILABLE, "dockline is stopping");
        }
      } catch (RuntimeException | StackOverflowError | LinkageError e) {
        fail(e);
        return;
      }
      close(Status.OK);
    }

    private void fail(Throwable failure) {
      close(statusMapper.logAndMap(route.name(), failure));
    }

    private void close(Status status) {
      telemetry.recordRpc(route.name(), status.getCode().name(), System.nanoTime() - startNanos);
      writer.close(status);
    }
  }
}
