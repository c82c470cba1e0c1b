package io.dockline.test.setup;

import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import io.dockline.test.fixture.Docker;
import io.dockline.test.fixture.Json;
import io.dockline.test.fixture.Node;
import io.dockline.test.fixture.Server;
import io.dockline.test.fixture.Shell;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** {@code dockline setup}, on an engine that has a config file and a data root of its own. */
@Tag("socket")
@Tag("vm")
class SetupIT {
  private static final String CRUN = "\"crun\": {\"path\": \"/usr/bin/crun\"}";

  private static Path directory;
  private static Path configFile;
  private static Path wrapper;
  private static Path dataRoot;

  @BeforeAll
  static void startEngine() throws IOException {
    directory = Node.createTempDirectory("setup");
    dataRoot = Node.createTempDirectory("docker");
    configFile = directory.resolve("daemon.json");
    wrapper = directory.resolve("dockline-oci-runtime");
    restartEngine();
    Shell.run("docker", "pull", "busybox");
  }

  private static void restartEngine(String... flags) throws IOException {
    Docker.stopDaemon();
    Files.writeString(configFile, "{}");
    Docker.startDaemon(
        "--config-file=" + configFile, "--data-root=" + dataRoot, String.join(" ", flags));
  }

  @AfterEach
  void resetEngine() throws IOException {
    Docker.listContainerIds().forEach(id -> Docker.delete("/containers/" + id + "?force=1"));
    if (hasRuntime("dockline")) {
      runSetup("--undo");
    }
    Shell.runBash("rm -f " + directory + "/*");
    Files.writeString(configFile, "{}");
  }

  @AfterAll
  static void restoreEngine() {
    Docker.stopDaemon();
    Docker.startDaemon();
  }

  @Test
  void setupAndUndoChangeOnlyTheirOwnKeysAndRestartNoContainer() throws IOException {
    String original = "{\r\n\t\"labels\": [\"é=1\"],\r\n\t\"runtimes\": {" + CRUN + "}\r\n}\r\n";
    Path target = Files.writeString(directory.resolve("target.json"), original);
    Shell.runBash(
        "chown 7:8 %s; chmod 640 %1$s; ln -sf target.json %s".formatted(target, configFile));
    String id =
        Shell.run("docker", "run", "-d", "--network=none", "busybox", "sleep", "999").strip();
    long pid = Docker.getContainerPid(id);
    String filesBefore = describeFiles();

    assertThat(runSetup("--dry-run")).contains("would add \"dockline\"", "\"live-restore\": true");
    assertThat(describeFiles()).isEqualTo(filesBefore);
    assertThat(hasRuntime("dockline")).isFalse();

    assertThat(runSetup()).contains("live restore is on");
    JsonNode info = Docker.get("/info");
    assertThat(info.at("/Runtimes/dockline/path").asText()).isEqualTo(wrapper.toString());
    assertThat(info.get("LiveRestoreEnabled").asBoolean()).isTrue();
    assertThat(hasRuntime("crun")).isTrue();
    assertThat(configFile).isSymbolicLink();
    Path backup = directory.resolve("daemon.json.dockline-backup");
    assertThat(Files.readString(backup)).isEqualTo(original);
    assertThat(Shell.run("stat", "-c", "%u:%g %a", "" + target, "" + backup, "" + wrapper).lines())
        .containsExactly("7:8 640", "7:8 640", "0:0 755");

    String filesAfter = describeFiles();
    assertThat(runSetup()).startsWith("nothing to change");
    assertThat(describeFiles()).isEqualTo(filesAfter);

    Files.writeString(target, Files.readString(target).replace("é=1", "later=edit"));
    runSetup("--undo");
    assertThat(Files.readString(configFile)).isEqualTo(original.replace("é=1", "later=edit"));
    assertThat(hasRuntime("dockline")).isFalse();
    assertThat(isLiveRestoreEnabled()).isFalse();
    assertThat(wrapper).doesNotExist();
    assertThat(Docker.getContainerPid(id)).isEqualTo(pid);
  }

  @Test
  void setupCreatesMissingFileAndUndoDeletesItOnceNoContainerUsesTheRuntime() throws IOException {
    Files.delete(configFile);
    runSetup();
    String id =
        Shell.run("docker", "create", "--runtime=dockline", "--network=none", "busybox", "true");

    assertRejected(List.of("--undo"), id.substring(0, 12), "drain the node");

    Docker.delete("/containers/" + id.strip());
    runSetup("--undo");
    assertThat(configFile).doesNotExist();
    assertThat(hasRuntime("dockline")).isFalse();
    assertThat(isLiveRestoreEnabled()).isFalse();
  }

  @Test
  void setupKeepsLiveRestoreOfTheFileAndReplacesOutdatedWrapper() throws IOException {
    Files.writeString(configFile, "{\"live-restore\": false}");
    assertThat(runSetup()).contains("live restore is off (the file sets it)");
    String current = Files.readString(wrapper);
    Files.writeString(wrapper, "#!/bin/sh\nexec runc \"$@\"\n");

    assertThat(runSetup()).contains("install " + wrapper).doesNotContain("reload");

    assertThat(Files.readString(wrapper)).isEqualTo(current);
    assertThat(isLiveRestoreEnabled()).isFalse();
  }

  @Test
  void setupRejectsInvalidFileAndChangesNothing() throws IOException {
    Files.writeString(configFile, "{\n\"debug\": true,\n}");
    assertRejected(List.of(), "invalid JSON at line 3");

    Files.writeString(configFile, "{\"iptables\": false}");
    assertRejected(List.of(), "\"iptables\" is set both in the file and by a flag");

    Files.writeString(configFile, "{\"runtimes\": {\"dockline\": {\"path\": \"/bin/other\"}}}");
    assertRejected(List.of(), "rename or remove that runtime");

    assertRejected(
        List.of("--docker-config-file=" + directory + "/other.json"),
        "pass --docker-config-file=" + configFile);
    assertRejected(List.of("--docker-endpoint=" + directory + "/none"), "Docker must be running");

    // Docker 20.10 has no --validate, so there setup fails only after its reload timeout.
    if (Node.getEngineMajorVersion() >= 23) {
      Files.writeString(configFile, "{\"no-such-key\": 1}");
      assertRejected(List.of(), "don't match any configuration option: no-such-key");
    }
  }

  @Test
  void setupKeepsSettingsOfDockerdFlags() throws IOException {
    restartEngine("--live-restore", "--add-runtime crun=/usr/bin/crun");
    try {
      assertRejected(List.of(), "would discard dockerd's flag --add-runtime crun");

      Files.writeString(configFile, "{\"runtimes\": {" + CRUN + "}}");
      runSetup();
      assertThat(Json.parse(Files.readString(configFile)).has("live-restore")).isFalse();
      runSetup("--undo");

      assertThat(hasRuntime("crun")).isTrue();
      assertThat(isLiveRestoreEnabled()).isTrue();
    } finally {
      restartEngine();
    }
  }

  private static boolean hasRuntime(String name) {
    return Docker.get("/info").get("Runtimes").has(name);
  }

  private static boolean isLiveRestoreEnabled() {
    return Docker.get("/info").get("LiveRestoreEnabled").asBoolean();
  }

  private static String describeFiles() {
    return Shell.run("find", directory.toString(), "-mindepth", "1", "-printf", "%p %i %C@\\n");
  }

  private static String runSetup(String... flags) {
    return Shell.runWithInput("", buildCommand(List.of(flags)));
  }

  private static void assertRejected(List<String> flags, String... expectedTexts) {
    String filesBefore = describeFiles();
    Shell.Result result = Shell.tryRun("", buildCommand(flags));
    assertThat(result.stderr()).contains(expectedTexts).hasLineCount(1);
    assertThat(result.exitCode()).isEqualTo(1);
    assertThat(describeFiles()).isEqualTo(filesBefore);
  }

  private static List<String> buildCommand(List<String> flags) {
    return Stream.concat(
            Stream.of(Server.getExecutable(), "setup", "--docker-config-file=" + configFile),
            flags.stream())
        .toList();
  }
}
