package io.dockline.shim.lifecycle;

import io.dockline.shim.util.CriException;
import io.dockline.shim.util.CriException.Code;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.TimeUnit;

/** Named points in the fakes, at which a test can fail or suspend the next caller. */
public final class Breakpoints {
  /** A suspension of one caller, which {@link #close} ends. */
  public static final class Suspension implements AutoCloseable {
    private final CompletableFuture<Void> reached = new CompletableFuture<>();
    private final CompletableFuture<Void> resumed = new CompletableFuture<>();

    public void awaitReached() {
      reached.orTimeout(30, TimeUnit.SECONDS).join();
    }

    @Override
    public void close() {
      resumed.complete(null);
    }
  }

  private final Map<String, Runnable> actions = new ConcurrentHashMap<>();

  public Suspension suspendOnce(String point) {
    Suspension suspension = new Suspension();
    actions.put(
        point,
        () -> {
          suspension.reached.complete(null);
          suspension.resumed.join();
        });
    return suspension;
  }

  public void failOnce(String point) {
    actions.put(
        point,
        () -> {
          throw new CriException(Code.INTERNAL, "injected failure at " + point);
        });
  }

  public void runOnce(String point, Runnable action) {
    actions.put(point, action);
  }

  void pass(String point) {
    Optional.ofNullable(actions.remove(point)).ifPresent(Runnable::run);
  }
}
