package io.dockline.shim.exec;

import com.fasterxml.jackson.databind.JsonNode;
import io.dockline.shim.docker.DockerJson;
import java.io.IOException;
import java.nio.file.DirectoryStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashSet;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicLong;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * The temporary files of one exec. They are in the container's bundle, which is on a tmpfs and is
 * deleted with the container. None has an argument or an environment value of the command, except
 * for the program's name in an error. Their name tells a later server what to clean up.
 *
 * @param tag null for a command that may outlive its client
 */
record ExecFiles(Path directory, String baseName, @Nullable ProcessTag tag)
    implements AutoCloseable {
  private static final Logger LOG = LoggerFactory.getLogger(ExecFiles.class);
  private static final String PREFIX = "dockline-exec-";

  /** Distinguishes the files of this server process from those of earlier ones. */
  private static final String OWN_PREFIX =
      PREFIX + Long.toHexString(ThreadLocalRandom.current().nextLong()) + "-";

  private static final AtomicLong SEQUENCE = new AtomicLong();

  /** The server, the sequence number, and the two fields of the tag. */
  private static final Pattern FILE_NAME =
      Pattern.compile("(" + PREFIX + "\\w+-\\d+(?:-(\\d{1,9})-(\\d{1,18}))?)\\.\\w+");

  /** Chooses the names for a new exec, and creates no file. */
  static ExecFiles chooseNames(Path directory, @Nullable ProcessTag tag) {
    String suffix = tag == null ? "" : "-" + tag.timerSlackNanos() + "-" + tag.createdAtTicks();
    return new ExecFiles(directory, OWN_PREFIX + SEQUENCE.incrementAndGet() + suffix, tag);
  }

  /** Returns the execs of which an earlier server process left files in {@code directory}. */
  static Set<ExecFiles> listAbandoned(Path directory) throws IOException {
    Set<ExecFiles> abandoned = new HashSet<>();
    try (DirectoryStream<Path> files = Files.newDirectoryStream(directory)) {
      for (Path file : files) {
        Matcher name = FILE_NAME.matcher(file.getFileName().toString());
        if (name.matches() && !name.group().startsWith(OWN_PREFIX)) {
          ProcessTag tag =
              name.group(2) == null
                  ? null
                  : new ProcessTag(Integer.parseInt(name.group(2)), Long.parseLong(name.group(3)));
          abandoned.add(new ExecFiles(directory, name.group(1), tag));
        }
      }
    }
    return abandoned;
  }

  Path getLog() {
    return directory.resolve(baseName + ".log");
  }

  Path getPidFile() {
    return directory.resolve(baseName + ".pid");
  }

  Path getConsoleSocket() {
    return directory.resolve(baseName + ".sock");
  }

  int readPid() throws IOException {
    String content = Files.readString(getPidFile()).strip();
    try {
      return Integer.parseInt(content);
    } catch (NumberFormatException e) {
      throw new IOException(getPidFile() + " does not contain a PID", e);
    }
  }

  /** Returns the last error in the runtime's log. */
  Optional<String> findRuntimeError() {
    try {
      for (String line : Files.readAllLines(getLog()).reversed()) {
        JsonNode entry = DockerJson.MAPPER.readTree(line);
        if (List.of("error", "fatal").contains(entry.path("level").asText())) {
          return Optional.of(entry.path("msg").asText());
        }
      }
    } catch (IOException _) {
      // The runtime failed before it opened the log, or it logs in another format.
    }
    return Optional.empty();
  }

  /** Deletes the files. */
  @Override
  public void close() {
    for (Path file : List.of(getConsoleSocket(), getPidFile(), getLog())) {
      try {
        Files.deleteIfExists(file);
      } catch (IOException e) {
        LOG.warn("delete {}: {}", file, e.getMessage());
      }
    }
  }
}
