package io.dockline.shim.linux;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Collection;
import java.util.HashMap;
import java.util.Map;

/** Reads {@code /proc/net/dev} of network namespaces, which need not contain a process. */
public final class InterfaceCounters {
  /** Opened for each read: an open descriptor would keep a removed pod's namespace alive. */
  private static final Path COUNTERS_FILE = Path.of("/proc/thread-self/net/dev");

  private InterfaceCounters() {}

  /** Returns the file's content by namespace, without the namespaces that no longer exist. */
  public static Map<Path, String> readAll(Collection<Path> namespaces) throws IOException {
    if (namespaces.isEmpty()) {
      return Map.of();
    }
    // One thread visits every namespace, and call() then returns it to the host's.
    return NetworkNamespaces.call(
        NetworkNamespaces.HOST_NAMESPACE,
        () -> {
          Map<Path, String> contents = new HashMap<>();
          for (Path namespace : namespaces) {
            try {
              Syscalls.enterNamespace(namespace);
              contents.put(namespace, new String(Files.readAllBytes(COUNTERS_FILE), UTF_8));
            } catch (IOException _) {
              // The pod was stopped since it was listed.
            }
          }
          return contents;
        });
  }
}
