package io.dockline.shim.oci;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.util.List;
import java.util.Optional;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Collectors;

/** The shell fragment in a bundle with which the wrapper runs the container's real runtime. */
public final class RuntimeScript {
  public static final String FILE_NAME = "dockline-runtime";

  private static final String PREFIX = "exec ";
  private static final String SUFFIX = " \"$@\"\n";
  private static final String ESCAPED_QUOTE = "'\\''";
  private static final Pattern QUOTED_WORD = Pattern.compile("'((?:[^']++|'\\\\'')*+)'");

  private RuntimeScript() {}

  /** Returns the fragment that runs {@code command}: the runtime's path and its own arguments. */
  public static String format(List<String> command) {
    return command.stream()
        .map(word -> "'" + word.replace("'", ESCAPED_QUOTE) + "'")
        .collect(Collectors.joining(" ", PREFIX, SUFFIX));
  }

  /** Returns the command of {@code script}, if it is a result of {@link #format}. */
  static Optional<List<String>> parse(String script) {
    Matcher words = QUOTED_WORD.matcher(script);
    List<String> command =
        words.results().map(word -> word.group(1).replace(ESCAPED_QUOTE, "'")).toList();
    return Optional.of(command).filter(_ -> format(command).equals(script));
  }

  /** Returns the command in {@code bundleDirectory}. Empty for a container without the wrapper. */
  static Optional<List<String>> readCommand(Path bundleDirectory) throws IOException {
    try {
      return parse(Files.readString(bundleDirectory.resolve(FILE_NAME)));
    } catch (NoSuchFileException _) {
      return Optional.empty();
    }
  }
}
