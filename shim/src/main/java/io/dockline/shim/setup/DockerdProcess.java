package io.dockline.shim.setup;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.JsonNode;
import com.google.common.base.Splitter;
import io.dockline.shim.linux.Daemons;
import io.dockline.shim.linux.Processes;
import io.dockline.shim.linux.Syscalls;
import io.dockline.shim.util.CriException;
import io.dockline.shim.util.CriException.Code;
import io.dockline.shim.util.Text;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;

/** A running dockerd: its command line, which Docker's API does not report, and its reload. */
public record DockerdProcess(int pid, List<String> arguments) {
  public static final Path DEFAULT_CONFIG_FILE = Path.of("/etc/docker/daemon.json");

  private static final Duration COMMAND_TIMEOUT = Duration.ofSeconds(60);

  /** Returns the dockerd that listens on {@code socket}, if it runs as root on this host. */
  public static Optional<DockerdProcess> find(Path socket) throws IOException {
    List<Integer> pids = Daemons.filterListeningOn(socket, Daemons.findByName("dockerd"));
    if (pids.isEmpty()) {
      return Optional.empty();
    }
    List<String> commandLine = readStrings(pids.getFirst(), "cmdline");
    return Optional.of(new DockerdProcess(pids.getFirst(), commandLine.stream().skip(1).toList()));
  }

  private static List<String> readStrings(int pid, String fileName) throws IOException {
    byte[] content = Files.readAllBytes(Processes.getProcDirectory(pid).resolve(fileName));
    List<String> strings = Splitter.on('\0').splitToList(new String(content, UTF_8));
    // Each string ends with a NUL.
    return strings.subList(0, strings.size() - 1);
  }

  public boolean hasFlag(String flag) {
    return arguments.stream().anyMatch(word -> word.equals(flag) || word.startsWith(flag + "="));
  }

  /** Returns each value of a flag that is not a boolean, in order. */
  public List<String> getFlagValues(String flag) {
    List<String> values = new ArrayList<>();
    for (int i = 0; i < arguments.size(); i++) {
      if (arguments.get(i).startsWith(flag + "=")) {
        values.add(arguments.get(i).substring(flag.length() + 1));
      } else if (arguments.get(i).equals(flag) && i + 1 < arguments.size()) {
        values.add(arguments.get(i + 1));
      }
    }
    return values;
  }

  /** Returns the absolute path of the file that a reload reads. */
  public Path getConfigFile() throws IOException {
    List<String> values = getFlagValues("--config-file");
    return values.isEmpty()
        ? DEFAULT_CONFIG_FILE
        : Files.readSymbolicLink(getProcFile("cwd")).resolve(values.getLast()).normalize();
  }

  /** Returns the names of the runtimes that {@code --add-runtime} adds. */
  public List<String> listFlagRuntimes() {
    return getFlagValues("--add-runtime").stream()
        .map(runtime -> runtime.replaceFirst("=.*", "").strip())
        .toList();
  }

  /** Reads the config file, which may have changed since dockerd loaded it. */
  public DaemonConfig readConfig() throws IOException {
    return DaemonConfig.parse(new SetupFiles(getConfigFile()).readConfig().orElse(""));
  }

  /** Returns the value of a top-level key, or empty if it is absent or the file is unreadable. */
  public Optional<JsonNode> findConfigValue(String key) {
    try {
      return readConfig().findValue(key);
    } catch (CriException | IOException _) {
      return Optional.empty();
    }
  }

  /** Asks dockerd to reload its config file, which it does asynchronously. */
  void sendReloadSignal() {
    if (!Syscalls.kill(pid, Syscalls.SIGHUP)) {
      throw new CriException(Code.UNAVAILABLE, "cannot send SIGHUP to dockerd (PID " + pid + ")");
    }
  }

  /** Has dockerd's own binary check {@code file} against its flags. Requires Docker 23. */
  void validateConfig(Path file) throws IOException {
    List<String> command = new ArrayList<>(List.of(getProcFile("exe").toString(), "--validate"));
    command.addAll(arguments);
    command.add("--config-file=" + file);
    runCommand("dockerd --validate", command);
  }

  /** Runs {@code command} with dockerd's PATH and working directory. It must exit with 0. */
  public void runCommand(String description, List<String> command) throws IOException {
    ProcessBuilder builder =
        new ProcessBuilder(command)
            .directory(getProcFile("cwd").toFile())
            .redirectErrorStream(true);
    readStrings(pid, "environ").stream()
        .filter(variable -> variable.startsWith("PATH="))
        .forEach(path -> builder.environment().put("PATH", path.substring("PATH=".length())));
    Process process = builder.start();
    try {
      if (!process.waitFor(COMMAND_TIMEOUT)) {
        throw new IOException(
            description + " timed out after " + COMMAND_TIMEOUT.toSeconds() + "s");
      }
      if (process.exitValue() != 0) {
        String output = new String(process.getInputStream().readAllBytes(), UTF_8);
        throw new IOException(description + " failed: " + Text.toSingleLine(output));
      }
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      throw new IOException(description + " was interrupted", e);
    } finally {
      process.destroyForcibly();
    }
  }

  private Path getProcFile(String name) {
    return Processes.getProcDirectory(pid).resolve(name);
  }
}
