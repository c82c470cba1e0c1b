package io.dockline.shim.util;

import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.function.Consumer;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/** Runs blocking work concurrently on {@link TaskExecutors#BLOCKING}. */
public final class Parallel {

  private Parallel() {}

  /** Starts {@code task}. The returned supplier waits for its result, or rethrows its failure. */
  public static <T> Supplier<T> start(Supplier<T> task) {
    CompletableFuture<T> result = CompletableFuture.supplyAsync(task, TaskExecutors.BLOCKING);
    return () -> join(result);
  }

  /** Waits for every task, then throws the failure of the first that failed. */
  public static void runAll(Runnable... tasks) {
    forEach(List.of(tasks), Runnable::run);
  }

  /** As {@link #runAll}, with one task for each item. */
  public static <T> void forEach(Collection<T> items, Consumer<T> task) {
    List<CompletableFuture<?>> results = new ArrayList<>();
    for (T item : items) {
      results.add(CompletableFuture.runAsync(() -> task.accept(item), TaskExecutors.BLOCKING));
    }
    join(CompletableFuture.allOf(results.toArray(CompletableFuture<?>[]::new)));
  }

  /** Waits for a result, and rethrows an unchecked failure unwrapped. */
  public static <T extends @Nullable Object> T join(CompletableFuture<T> result) {
    try {
      return result.join();
    } catch (CompletionException e) {
      throw e.getCause() instanceof RuntimeException cause ? cause : e;
    }
  }
}
