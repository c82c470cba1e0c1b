package io.dockline.shim.linux;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;

/** Finds the engine's daemon processes, such as dockerd and containerd. */
public final class Daemons {
  private Daemons() {}

  /** Returns the PIDs of root's processes called {@code name}, except those in containers. */
  public static List<Integer> findByName(String name) {
    return ProcessHandle.allProcesses()
        .map(process -> (int) process.pid())
        .filter(pid -> isDaemon(Processes.getProcDirectory(pid), name))
        .toList();
  }

  private static boolean isDaemon(Path process, String name) {
    try {
      return Files.readString(process.resolve("comm"), ISO_8859_1).strip().equals(name)
          && Files.getAttribute(process, "unix:uid").equals(0)
          && Files.isSameFile(process.resolve("ns/pid"), Path.of("/proc/self/ns/pid"))
          // A pod may share the host's PID namespace, but it has its own root directory.
          && Files.isSameFile(process.resolve("root"), Path.of("/"));
    } catch (IOException _) {
      return false;
    }
  }

  /** Returns the subset of {@code pids} that listen on the unix socket at {@code socket}. */
  public static List<Integer> filterListeningOn(Path socket, List<Integer> pids) {
    List<Path> socketLinks = new ArrayList<>();
    try {
      Path realPath = socket.toRealPath();
      for (String line : Files.readAllLines(Path.of("/proc/net/unix"), ISO_8859_1)) {
        // The last two fields are the inode and the bound path. Resolving a path on an
        // unresponsive mount blocks, so only paths with the same file name are resolved.
        String[] fields = line.split(" +", 8);
        if (fields.length == 8
            && fields[7].endsWith("/" + realPath.getFileName())
            && new File(fields[7]).getCanonicalPath().equals(realPath.toString())) {
          socketLinks.add(Path.of("socket:[" + fields[6] + "]"));
        }
      }
    } catch (IOException _) {
      return List.of();
    }
    return pids.stream()
        .filter(pid -> listOpenFiles(pid).stream().anyMatch(socketLinks::contains))
        .toList();
  }

  /**
   * Returns the targets of a process's descriptors: paths, or socketLinks like {@code
   * socket:[123]}.
   */
  public static List<Path> listOpenFiles(int pid) {
    List<Path> files = new ArrayList<>();
    File[] descriptors = Processes.getProcDirectory(pid).resolve("fd").toFile().listFiles();
    for (File descriptor : descriptors == null ? new File[0] : descriptors) {
      try {
        files.add(Files.readSymbolicLink(descriptor.toPath()));
      } catch (IOException _) {
        // The descriptor was closed after the listing.
      }
    }
    return files;
  }
}
