package io.dockline.shim.cni;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.stream.Collectors.joining;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.MissingNode;
import io.dockline.shim.util.CriException;
import io.dockline.shim.util.CriException.Code;
import io.dockline.shim.util.Deadline;
import io.dockline.shim.util.TaskExecutors;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Finds and runs the executables of CNI plugins. Thread-safe. */
final class PluginExecutor {
  private static final Logger LOG = LoggerFactory.getLogger(PluginExecutor.class);
  private static final int MAX_OUTPUT_BYTES = 1 << 20;
  private static final Duration DRAIN_INTERVAL = Duration.ofMillis(20);

  /** libcni retries an exec that fails with ETXTBSY for as long. */
  private static final Duration TEXT_BUSY_TIMEOUT = Duration.ofSeconds(5);

  private static final Duration TEXT_BUSY_RETRY_INTERVAL = Duration.ofMillis(100);

  /** As in libcni, these are set for every command, and are empty where they do not apply. */
  private static final List<String> ATTACHMENT_VARIABLES =
      List.of("CNI_CONTAINERID", "CNI_NETNS", "CNI_IFNAME", "CNI_ARGS");

  /** No plugin directory has an executable of that name. */
  static final class PluginNotFoundException extends IOException {
    private static final long serialVersionUID = 1L;

    PluginNotFoundException(String type, List<Path> directories) {
      super("no executable plugin " + type + " in " + directories);
    }
  }

  private final List<Path> directories;

  PluginExecutor(List<Path> directories) {
    this.directories = directories.stream().map(Path::toAbsolutePath).toList();
  }

  boolean isInstalled(String type) {
    return searchDirectories(type).isPresent();
  }

  Path findExecutable(String type) throws PluginNotFoundException {
    return searchDirectories(type)
        .orElseThrow(() -> new PluginNotFoundException(type, directories));
  }

  private Optional<Path> searchDirectories(String type) {
    return directories.stream()
        .map(directory -> directory.resolve(type))
        .filter(file -> Files.isRegularFile(file) && Files.isExecutable(file))
        .findFirst();
  }

  /**
   * Runs a plugin with {@code request} on its standard input, and waits for its exit. At {@code
   * deadline}, or on an interrupt, the plugin and its descendants are killed.
   *
   * @throws CriException if the plugin cannot be started or is killed; not for a nonzero exit code
   */
  PluginResponse execute(
      String type,
      String command,
      Map<String, String> variables,
      JsonNode request,
      Deadline deadline) {
    String action = "CNI " + command + " of plugin " + type;
    byte[] input = CniJson.toBytes(request);
    try {
      Process process = startProcess(createProcessBuilder(type, command, variables), deadline);
      try {
        TaskExecutors.BLOCKING.execute(() -> writeInput(process, input));
        return awaitResponse(process, action, deadline);
      } finally {
        if (process.isAlive()) {
          OrphanedPluginKiller.killProcessTree(process.toHandle());
        }
      }
    } catch (IOException e) {
      throw CriException.fromIoException(action, e);
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      throw new CriException(Code.CANCELLED, action + ": cancelled", e);
    }
  }

  private ProcessBuilder createProcessBuilder(
      String type, String command, Map<String, String> variables) throws PluginNotFoundException {
    ProcessBuilder builder = new ProcessBuilder(findExecutable(type).toString());
    Map<String, String> environment = builder.environment();
    environment.keySet().removeIf(name -> name.startsWith("CNI_") || name.equals("NOTIFY_SOCKET"));
    ATTACHMENT_VARIABLES.forEach(name -> environment.put(name, ""));
    environment.putAll(variables);
    environment.put("CNI_COMMAND", command);
    environment.put("CNI_PATH", directories.stream().map(Path::toString).collect(joining(":")));
    return builder;
  }

  /** Retries on ETXTBSY, which means that an installer has the executable open for writing. */
  private static Process startProcess(ProcessBuilder builder, Deadline deadline)
      throws IOException, InterruptedException {
    Deadline retryDeadline = Deadline.after(TEXT_BUSY_TIMEOUT);
    while (true) {
      try {
        return builder.start();
      } catch (IOException e) {
        // The JDK reports errno only in the message.
        boolean textBusy = String.valueOf(e.getMessage()).contains("error: 26 ");
        if (!textBusy || retryDeadline.isExpired() || deadline.isExpired()) {
          throw e;
        }
        Thread.sleep(TEXT_BUSY_RETRY_INTERVAL);
      }
    }
  }

  /**
   * A pipe read cannot be interrupted, and never reaches EOF if the plugin leaves a daemon behind.
   * So this waits for the exit, and meanwhile reads only the available bytes.
   */
  private static PluginResponse awaitResponse(Process process, String action, Deadline deadline)
      throws IOException, InterruptedException {
    long timeoutSeconds = Math.ceilDiv(deadline.getRemaining().toMillis(), 1000);
    ByteArrayOutputStream stdout = new ByteArrayOutputStream();
    ByteArrayOutputStream stderr = new ByteArrayOutputStream();
    while (true) {
      boolean exited = process.waitFor(DRAIN_INTERVAL);
      drainPipe(process.getInputStream(), stdout);
      drainPipe(process.getErrorStream(), stderr);
      if (stdout.size() > MAX_OUTPUT_BYTES) {
        throw new IOException("standard output exceeds the limit of 1 MiB");
      }
      if (exited) {
        String rawOutput = stderr.toString(UTF_8) + " " + stdout.toString(UTF_8);
        return new PluginResponse(action, process.exitValue(), parseOutput(stdout), rawOutput);
      }
      if (deadline.isExpired()) {
        throw new CriException(
            Code.DEADLINE_EXCEEDED,
            action + ": timed out after " + timeoutSeconds + "s, and the plugin was killed");
      }
    }
  }

  private static void writeInput(Process process, byte[] input) {
    try (OutputStream stdin = process.getOutputStream()) {
      stdin.write(input);
    } catch (IOException e) {
      LOG.debug("CNI plugin process {} did not read its standard input", process.pid(), e);
    }
  }

  /** Reads the available bytes, and discards them once {@code buffer} exceeds the limit. */
  private static void drainPipe(InputStream pipe, ByteArrayOutputStream buffer) throws IOException {
    byte[] available = pipe.readNBytes(pipe.available());
    if (buffer.size() <= MAX_OUTPUT_BYTES) {
      buffer.writeBytes(available);
    }
  }

  private static JsonNode parseOutput(ByteArrayOutputStream stdout) {
    try {
      return CniJson.parse(stdout.toByteArray());
    } catch (IOException _) {
      return MissingNode.getInstance();
    }
  }
}
