package io.dockline.streaming;

import java.io.IOException;
import java.util.concurrent.CompletableFuture;
import java.util.function.Supplier;

/** Runs tasks in the network namespace of a pod. */
public interface NetworkNamespaceExecutor {
  /**
   * Runs {@code task} asynchronously on a thread inside the namespace. The future fails with {@link
   * IOException} if the namespace no longer exists.
   */
  <T> CompletableFuture<T> submit(Supplier<T> task);
}
