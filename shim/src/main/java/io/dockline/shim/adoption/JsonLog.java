package io.dockline.shim.adoption;

import io.dockline.shim.util.CriException;
import java.io.IOException;
import java.nio.file.FileAlreadyExistsException;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;

/** An adopted container's log: a symlink to Docker's json-file log, which kubelet can parse. */
public final class JsonLog {
  private JsonLog() {}

  /** Creates the symlink for a container that cri-dockerd created but did not start or link. */
  public static void link(String id, Path containerDirectory, Path logPath) {
    Path file = containerDirectory.resolve(getFileName(id));
    try {
      if (Files.exists(file)) {
        Files.createSymbolicLink(logPath, file);
      }
    } catch (FileAlreadyExistsException | NoSuchFileException _) {
      // The link exists, or kubelet has deleted the pod's log directory.
    } catch (IOException e) {
      throw CriException.fromIoException("link the log " + logPath, e);
    }
  }

  /** Deletes the symlink at {@code logPath}, unless another container now uses that path. */
  static void unlink(String id, String logPath) {
    Path link = Path.of(logPath);
    try {
      if (Files.isSymbolicLink(link) && Files.readSymbolicLink(link).endsWith(getFileName(id))) {
        Files.deleteIfExists(link);
      }
    } catch (IOException e) {
      throw CriException.fromIoException("delete the log link " + link, e);
    }
  }

  private static String getFileName(String id) {
    return id + "-json.log";
  }
}
