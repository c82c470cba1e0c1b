package io.dockline.shim.persistence;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.stream.Stream;

/**
 * A format 1 fixture from a real run: the pod {@code web}, with a running and an exited container.
 * Deployed nodes have such files, so never edit them. A new format gets its own directory.
 */
public final class StoredState {
  public static final String POD =
      "0e8026de5aab54959a9de7db19787d194df917655db1e629f99fe7aa84294379";
  public static final String APP =
      "a65b0b79a8910e0972ba6c6930c52c6e33000406a51f484be2fba6f470b0e537";
  public static final String JOB =
      "dd0d241188ba17cf73ad55a9000ee72b1b3e02896ac72e65d6d359928d67f45c";
  public static final Path DIRECTORY = Path.of("src/test/resources/stored/format-1");

  /** A format 2 fixture: a pinned sandbox in a user namespace, with one running container. */
  public static final Path FORMAT_2_DIRECTORY = DIRECTORY.resolveSibling("format-2");

  public static final String PINNED_POD =
      "b0232bebe7bf936f407cea7ff0db4913e939d07aa084571ba428a567ca4d5cd6";
  public static final String WRAPPED_APP =
      "a958731425cd9a3bca0cfb48a90edd412c02d1e9a1dda03518fd28dbc97e51ec";

  private StoredState() {}

  public static void copy(String subdirectory, Path target) throws IOException {
    copy(DIRECTORY.resolve(subdirectory), target);
  }

  public static void copy(Path source, Path target) throws IOException {
    try (Stream<Path> files = Files.walk(source)) {
      for (Path file : files.filter(Files::isRegularFile).toList()) {
        Path copy = target.resolve(source.relativize(file));
        Files.createDirectories(copy.getParent());
        Files.copy(file, copy);
      }
    }
  }
}
