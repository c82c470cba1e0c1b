package io.dockline.shim.cni;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import io.dockline.api.v1.PodSandboxConfig;
import io.dockline.shim.util.Telemetry;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFilePermissions;
import java.time.Duration;
import java.util.List;

/** CNI directories whose plugins are shell scripts that record their calls. */
final class FakeCniNode {
  static final String SANDBOX_ID = "ab".repeat(32);
  static final String RESULT =
      """
      {"interfaces": [{"name": "cni0"}, {"name": "eth0", "sandbox": "/ns"}],
       "ips": [{"interface": 0, "address": "10.0.0.1/24"}, {"interface": 1, "address": "fd00::2/64"},
               {"interface": 1, "address": "10.0.0.2/24"}]}
      """;

  final Path root;
  final Path configDirectory;
  final Path resultDirectory;

  /** Installs the default plugins. Only {@code second} lacks CNI 1.1.0. */
  FakeCniNode(Path root) throws IOException {
    this.root = root;
    configDirectory = Files.createDirectory(root.resolve("conf"));
    resultDirectory = root.resolve("cache/results");
    Files.createDirectory(root.resolve("bin"));
    for (String type : List.of("first", "second", "portmap", "bandwidth", "host-local")) {
      installPlugin(type, "");
    }
  }

  PodNetwork createNetwork() {
    return createNetwork(Duration.ofSeconds(60));
  }

  PodNetwork createNetwork(Duration timeout) {
    return new PodNetwork(
        new CniSettings(
            true,
            configDirectory,
            List.of(root.resolve("bin")),
            root.resolve("cache"),
            "",
            timeout),
        Telemetry.NONE);
  }

  /** Installs a plugin that runs {@code script} in {@link #root} before it responds. */
  void installPlugin(String type, String script) throws IOException {
    Files.writeString(
        getExecutable(type),
        """
        #!/bin/sh
        cd '%1$s'
        if [ $CNI_COMMAND = VERSION ]; then
          echo '{"supportedVersions": ["0.1.0", "0.3.1", "0.4.0", "1.0.0"%4$s]}'; exit
        fi
        cat >%2$s.$CNI_COMMAND.in; env >%2$s.$CNI_COMMAND.env; echo $CNI_COMMAND %2$s >>calls
        %3$s
        [ $CNI_COMMAND != ADD ] || echo '%5$s'
        """
            .formatted(root, type, script, type.equals("second") ? "" : ", \"1.1.0\"", RESULT));
    Files.setPosixFilePermissions(
        getExecutable(type), PosixFilePermissions.fromString("rwx------"));
  }

  /** Installs a plugin whose ADD prints {@code result}, in the notation of {@link #parseJson}. */
  void installPluginWithResult(String type, String result) throws IOException {
    Files.writeString(root.resolve(type + ".result"), result.replace('\'', '"'));
    installPlugin(type, "[ $CNI_COMMAND != ADD ] || exec cat " + type + ".result");
  }

  Path getExecutable(String type) {
    return root.resolve("bin").resolve(type);
  }

  /** Writes a config file, in the notation of {@link #parseJson}. */
  void writeConfig(String fileName, String json) throws IOException {
    Path file = configDirectory.resolve(fileName);
    Files.createDirectories(file.getParent());
    Files.writeString(file, json.replace('\'', '"'));
  }

  void writeChain(String plugins) throws IOException {
    writeChain("1.0.0", plugins);
  }

  void writeChain(String version, String plugins) throws IOException {
    writeConfig(
        "10.conflist",
        "{'cniVersion': '%s', 'name': 'net', 'plugins': [%s]}".formatted(version, plugins));
  }

  void deleteChain() throws IOException {
    Files.delete(configDirectory.resolve("10.conflist"));
  }

  /** Returns the calls so far, each as {@code COMMAND TYPE}. */
  List<String> readCalls() throws IOException {
    Path file = root.resolve("calls");
    return Files.exists(file) ? Files.readAllLines(file) : List.of();
  }

  JsonNode readRequest(String type, String command) throws IOException {
    return new ObjectMapper().readTree(root.resolve(type + "." + command + ".in").toFile());
  }

  List<String> readEnvironment(String type, String command) throws IOException {
    return Files.readAllLines(root.resolve(type + "." + command + ".env"));
  }

  Path getRecordFile() {
    return resultDirectory.resolve("net-" + SANDBOX_ID + "-eth0");
  }

  /** Parses JSON in which single quotes replace double quotes. */
  static JsonNode parseJson(String json) throws IOException {
    return new ObjectMapper().readTree(json.replace('\'', '"'));
  }

  static PodSandboxConfig.Builder createPodConfig() {
    PodSandboxConfig.Builder config = PodSandboxConfig.newBuilder();
    config.getMetadataBuilder().setName("web").setNamespace("shop").setUid("u-1");
    return config;
  }

  static SandboxEndpoint createEndpoint(PodSandboxConfig.Builder config) {
    return new SandboxEndpoint(SANDBOX_ID, config.build(), "/kubepods/pod1", "/ns");
  }
}
