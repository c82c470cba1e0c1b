package io.dockline.shim.state;

import io.dockline.shim.persistence.StateDirectory;
import io.dockline.shim.persistence.format.SandboxRecord;
import io.dockline.shim.util.CriException;
import io.dockline.shim.util.RateLimitedLogger;
import java.io.IOException;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.slf4j.LoggerFactory;

/**
 * Writes entries to the state directory, and tracks those whose write has failed. The caller holds
 * the entry's record lock in {@link StateStore}.
 */
final class RecordWriter {
  private final RateLimitedLogger logger =
      new RateLimitedLogger(LoggerFactory.getLogger(RecordWriter.class));
  private final Set<String> dirtyIds = ConcurrentHashMap.newKeySet();
  private final StateDirectory directory;

  RecordWriter(StateDirectory directory) {
    this.directory = directory;
  }

  void writeOrThrow(Entry entry) {
    try {
      directory.write(entry.id(), entry.toStored());
      dirtyIds.remove(entry.id());
    } catch (IOException e) {
      throw CriException.fromIoException("write the state file", e);
    }
  }

  /** Writes {@code entry}, or marks it dirty if the disk rejects the write. */
  void writeOrMarkDirty(Entry entry) {
    try {
      writeOrThrow(entry);
    } catch (CriException e) {
      dirtyIds.add(entry.id());
      logger.warn(e.getMessage());
      if (entry instanceof Sandbox sandbox && sandbox.phase() != SandboxRecord.Phase.READY) {
        deleteOutdatedRecord(sandbox);
      }
    }
  }

  /** After a crash, an outdated READY record would report a sandbox without a network as READY. */
  private void deleteOutdatedRecord(Sandbox sandbox) {
    try {
      directory.deleteSandboxRecord(sandbox.id());
    } catch (IOException e) {
      logger.warn(CriException.fromIoException("delete an outdated state file", e).getMessage());
    }
  }

  boolean exists(Entry entry) {
    return directory.hasRecord(entry.id());
  }

  void delete(String id) {
    try {
      directory.delete(id);
      dirtyIds.remove(id);
    } catch (IOException e) {
      throw CriException.fromIoException("delete the state files", e);
    }
  }

  List<String> listDirtyIds() {
    return List.copyOf(dirtyIds);
  }
}
