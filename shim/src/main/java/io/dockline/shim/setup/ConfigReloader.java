package io.dockline.shim.setup;

import com.google.errorprone.annotations.FormatMethod;
import io.dockline.shim.docker.DockerClient;
import io.dockline.shim.util.CriException;
import io.dockline.shim.util.CriException.Code;
import io.dockline.shim.util.Deadline;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.function.Predicate;

/** Checks that a running dockerd can load a config without losing a setting, and reloads it. */
record ConfigReloader(DockerClient client, DockerdProcess dockerd) {
  /** API 1.42 came with Docker 23, as did {@code dockerd --validate}. */
  private static final int VALIDATE_API_VERSION = 42;

  private static final Duration RELOAD_TIMEOUT = Duration.ofSeconds(20);
  private static final Duration POLL_INTERVAL = Duration.ofMillis(50);

  /**
   * A reload takes these settings from the file alone, and so discards the flag's value.
   *
   * @see <a href="https://github.com/moby/moby/blob/docker-v29.7.2/daemon/reload.go">Reload</a>
   * @see <a
   *     href="https://github.com/moby/moby/blob/docker-v29.7.2/daemon/command/daemon.go">reloadConfig</a>
   */
  private static final List<String> FLAGS_RESET_BY_RELOAD =
      List.of(
          "--authorization-plugin",
          "--max-concurrent-downloads",
          "--max-concurrent-uploads",
          "--max-download-attempts");

  /** Fails unless the dockerd behind {@code client} reads {@code configFile}. */
  static ConfigReloader connect(DockerClient client, Path configFile) throws IOException {
    try {
      client.ping();
    } catch (CriException e) {
      throw e.withContext("Docker must be running, so that its flags can be checked");
    }
    DockerdProcess dockerd =
        DockerdProcess.find(client.getSocket())
            .orElseThrow(
                () ->
                    newConflict(
                        "no dockerd that runs as root on this host listens on %s: name its socket in --docker-endpoint",
                        client.getSocket()));
    Path actual = dockerd.getConfigFile();
    if (!actual.toFile().getCanonicalFile().equals(configFile.toFile().getCanonicalFile())) {
      throw newConflict(
          "dockerd (PID %d) reads %s instead: pass --docker-config-file=%2$s",
          dockerd.pid(), actual);
    }
    return new ConfigReloader(client, dockerd);
  }

  /** Fails if dockerd would reject {@code config}, or lose a flag's value by loading it. */
  void validate(DaemonConfig config) throws IOException {
    for (String key : config.listKeys()) {
      // The flag of a list is in the singular.
      if (dockerd.hasFlag("--" + key)
          || dockerd.hasFlag("--" + key.replaceFirst("s$", ""))
          || (key.equals("hosts") && dockerd.hasFlag("-H"))) {
        throw newConflict(
            "\"%s\" is set both in the file and by a flag of dockerd, which rejects that: remove one",
            key);
      }
    }
    for (String flag : FLAGS_RESET_BY_RELOAD) {
      if (dockerd.hasFlag(flag)) {
        throw newConflict(
            "a reload would discard dockerd's flag %s: move that setting into the file, and restart Docker",
            flag);
      }
    }
    // dockerd merges the flag's runtimes with the file's at its start, but not in a reload.
    // https://github.com/moby/moby/blob/docker-v29.7.2/daemon/reload_unix.go
    for (String name : dockerd.listFlagRuntimes()) {
      if (config.findRuntime(name).isEmpty()) {
        throw newConflict(
            "a reload would discard dockerd's flag --add-runtime %s: add that runtime to \"runtimes\" in the file too",
            name);
      }
    }
    if (client.getApiVersion() >= VALIDATE_API_VERSION) {
      Path candidate = Files.createTempFile("daemon", ".json");
      try {
        dockerd.validateConfig(Files.writeString(candidate, config.getText()));
      } catch (IOException e) {
        String message = String.valueOf(e.getMessage());
        throw new IOException(message.replace(" with file " + candidate, ""), e);
      } finally {
        Files.delete(candidate);
      }
    }
  }

  /** Reloads dockerd, which reports a failure only in its log, and waits for the result. */
  void reload(Predicate<EngineSettings> isExpected) {
    dockerd.sendReloadSignal();
    if (!Deadline.after(RELOAD_TIMEOUT)
        .waitUntil(() -> isExpected.test(EngineSettings.read(client)), POLL_INTERVAL)) {
      throw newConflict(
          "dockerd did not load the file within %ds; its log (journalctl -u docker) has the cause, such as an unknown key",
          RELOAD_TIMEOUT.toSeconds());
    }
  }

  @FormatMethod
  static CriException newConflict(String format, Object... arguments) {
    return new CriException(Code.FAILED_PRECONDITION, format.formatted(arguments));
  }
}
