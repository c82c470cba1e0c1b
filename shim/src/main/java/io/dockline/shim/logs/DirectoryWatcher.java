package io.dockline.shim.logs;

import static java.nio.file.StandardWatchEventKinds.ENTRY_CREATE;
import static java.nio.file.StandardWatchEventKinds.ENTRY_MODIFY;

import io.dockline.shim.util.TaskExecutors;
import java.io.Closeable;
import java.io.IOException;
import java.nio.file.ClosedWatchServiceException;
import java.nio.file.FileSystems;
import java.nio.file.Path;
import java.nio.file.WatchKey;
import java.nio.file.WatchService;
import java.util.HashMap;
import java.util.Map;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Reports writes in directories, through one inotify instance. Thread-safe. */
final class DirectoryWatcher implements Closeable {
  private static final Logger LOG = LoggerFactory.getLogger(DirectoryWatcher.class);

  private final Map<WatchKey, Runnable> actions = new HashMap<>();
  private @Nullable WatchService service;
  private boolean closed;

  /** Runs {@code action}, which must not block, after writes in {@code directory}. */
  synchronized WatchKey watch(Path directory, Runnable action) throws IOException {
    if (closed) {
      throw new IOException("the server is stopping");
    }
    if (service == null) {
      WatchService created = FileSystems.getDefault().newWatchService();
      TaskExecutors.VIRTUAL.execute(() -> dispatchEvents(created));
      service = created;
    }
    WatchKey key = directory.register(service, ENTRY_CREATE, ENTRY_MODIFY);
    actions.put(key, action);
    return key;
  }

  synchronized void cancel(WatchKey key) {
    actions.remove(key);
    key.cancel();
  }

  private synchronized Runnable getAction(WatchKey key) {
    return actions.getOrDefault(key, () -> {});
  }

  private void dispatchEvents(WatchService events) {
    try {
      while (true) {
        // An overflow of the kernel's queue signals every key, so no write goes unnoticed.
        WatchKey key = events.take();
        key.pollEvents();
        key.reset();
        getAction(key).run();
      }
    } catch (ClosedWatchServiceException | InterruptedException e) {
      LOG.debug("the log directory watcher stopped");
    }
  }

  @Override
  public synchronized void close() throws IOException {
    closed = true;
    if (service != null) {
      service.close();
    }
  }
}
