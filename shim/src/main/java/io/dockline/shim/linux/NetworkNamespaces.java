package io.dockline.shim.linux;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.Executor;
import java.util.concurrent.SynchronousQueue;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;

/** Pins pods' network namespaces to files, and runs code inside them. */
public final class NetworkNamespaces {
  /** CNI plugins that run in pods mount this directory to access the namespaces. */
  private static final Path PIN_DIRECTORY = Path.of("/var/run/netns");

  /** The host's namespace: that of the process's main thread, which never calls setns. */
  public static final Path HOST_NAMESPACE = Path.of("/proc/self/ns/net");

  /** {@code setns} affects the calling thread, so these platform threads are dedicated to it. */
  private static final Executor SETNS_EXECUTOR =
      new ThreadPoolExecutor(
          0,
          Integer.MAX_VALUE,
          2,
          TimeUnit.SECONDS,
          new SynchronousQueue<>(),
          Thread.ofPlatform().name("netns").daemon().factory());

  @GuardedBy("NetworkNamespaces.class")
  private static boolean isPinDirectoryShared;

  /** Runs inside a namespace. It must not start a thread, which would inherit the namespace. */
  public interface Task<T> {
    T run() throws IOException;
  }

  private NetworkNamespaces() {}

  public static Path getPinPath(String sandboxId) {
    return PIN_DIRECTORY.resolve("dockline-" + sandboxId);
  }

  /** Bind-mounts the namespace of {@code pid} at {@link #getPinPath} until {@link #unpin}. */
  public static void pin(String sandboxId, int pid) throws IOException {
    ensurePinDirectoryIsShared();
    Path pin = Files.createFile(getPinPath(sandboxId));
    Syscalls.mount(Processes.getNetworkNamespace(pid), pin, Syscalls.MS_BIND);
    if (!Processes.belongsToContainer(pid, sandboxId) || Files.isSameFile(pin, HOST_NAMESPACE)) {
      unpin(sandboxId);
      throw new IOException("the pause process (PID " + pid + ") exited during startup");
    }
  }

  /** Whether a namespace is mounted at the pin. A crash or reboot can leave an unmounted file. */
  public static boolean isPinned(String sandboxId) {
    return Namespaces.isPinned(getPinPath(sandboxId));
  }

  public static void unpin(String sandboxId) throws IOException {
    Path pin = getPinPath(sandboxId);
    if (Files.exists(pin)) {
      Syscalls.unmount(pin);
      Files.deleteIfExists(pin);
    }
  }

  /** Runs {@code task} in {@code namespace}. A socket that it opens stays in that namespace. */
  public static <T> T call(Path namespace, Task<T> task) throws IOException {
    try {
      return submit(namespace, task).join();
    } catch (CompletionException e) {
      if (e.getCause() instanceof IOException failure) {
        throw failure;
      }
      throw e;
    }
  }

  /** The asynchronous form of {@link #call}. */
  public static <T> CompletableFuture<T> submit(Path namespace, Task<T> task) {
    CompletableFuture<T> result = new CompletableFuture<>();
    SETNS_EXECUTOR.execute(
        () -> {
          try {
            result.complete(runInNamespace(namespace, task));
          } catch (IOException | RuntimeException | LinkageError e) {
            result.completeExceptionally(e);
          }
        });
    return result;
  }

  private static <T> T runInNamespace(Path namespace, Task<T> task) throws IOException {
    Syscalls.enterNamespace(namespace);
    try {
      return task.run();
    } finally {
      // A thread left in the namespace would keep it alive after the pod's removal.
      Syscalls.enterNamespace(HOST_NAMESPACE);
    }
  }

  /**
   * Makes {@link #PIN_DIRECTORY} a shared mount, so that pins propagate to other mount namespaces.
   */
  static synchronized void ensurePinDirectoryIsShared() throws IOException {
    if (!isPinDirectoryShared) {
      Path directory = Files.createDirectories(PIN_DIRECTORY).toRealPath();
      if (!MountTable.read().getMountOf(directory).path().equals(directory)) {
        Syscalls.mount(directory, directory, Syscalls.MS_BIND | Syscalls.MS_REC);
      }
      Syscalls.mount(directory, directory, Syscalls.MS_SHARED | Syscalls.MS_REC);
      isPinDirectoryShared = true;
    }
  }
}
