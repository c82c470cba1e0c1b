package io.dockline.shim.doctor;

import com.fasterxml.jackson.core.JacksonException;
import com.fasterxml.jackson.core.JsonLocation;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.dataformat.yaml.YAMLMapper;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.OptionalInt;
import java.util.function.Function;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/**
 * A kubelet's flags and config files.
 *
 * @param source identifies the kubelet in messages
 * @param configs its config file, and then its drop-ins
 * @param minorVersion 34 for Kubernetes 1.34
 */
record KubeletSettings(
    String source, List<String> arguments, List<JsonNode> configs, OptionalInt minorVersion) {

  /** {@code pathResolver} maps a path in kubelet's arguments to that file's path for doctor. */
  static KubeletSettings read(
      String source,
      List<String> arguments,
      Function<String, Path> pathResolver,
      OptionalInt minorVersion)
      throws IOException {
    List<Path> files =
        new ArrayList<>(findFlag(arguments, "--config").map(pathResolver).stream().toList());
    Optional<Path> dropIns = findFlag(arguments, "--config-dir").map(pathResolver);
    if (dropIns.isPresent()) {
      try (Stream<Path> entries = Files.walk(dropIns.get())) {
        entries
            .filter(file -> file.toString().endsWith(".conf") && Files.isRegularFile(file))
            .sorted()
            .forEach(files::add);
      }
    }
    List<JsonNode> configs = new ArrayList<>();
    for (Path file : files) {
      configs.add(parseConfig(file));
    }
    return new KubeletSettings(source, arguments, configs, minorVersion);
  }

  private static JsonNode parseConfig(Path file) throws IOException {
    if (!Files.isRegularFile(file)) {
      throw new IOException("kubelet's config " + file + " is missing");
    }
    try {
      // Kubelet accepts JSON that is indented with tabs, which YAML forbids.
      return new YAMLMapper().readTree(Files.readString(file).replace('\t', ' '));
    } catch (JacksonException e) {
      // The parser's own message quotes the file, which can contain credentials.
      JsonLocation location = e.getLocation();
      throw new IOException(
          "kubelet's config %s is not valid YAML%s"
              .formatted(file, location == null ? "" : " near line " + location.getLineNr()),
          e);
    }
  }

  Optional<String> findRuntimeEndpoint() {
    return findSetting("--container-runtime-endpoint", "/containerRuntimeEndpoint");
  }

  Optional<String> findImageEndpoint() {
    return findSetting("--image-service-endpoint", "/imageServiceEndpoint");
  }

  String getCgroupDriver() {
    return findSetting("--cgroup-driver", "/cgroupDriver").orElse("cgroupfs");
  }

  /** Before 1.24 the endpoint is used only with {@code --container-runtime=remote}. */
  boolean usesBuiltInDockershim() {
    String defaultRuntime = minorVersion.orElse(24) < 24 ? "docker" : "remote";
    return findFlag(arguments, "--container-runtime").orElse(defaultRuntime).equals("docker");
  }

  /**
   * Returns whether kubelet takes its cgroup driver from RuntimeConfig, and ignores its own
   * setting.
   */
  boolean usesRuntimeCgroupDriver() {
    return findFeatureGate("KubeletCgroupDriverFromCRI").orElse(minorVersion.orElse(0) >= 31);
  }

  Optional<Boolean> findFeatureGate(String name) {
    return findLastMatch(name + "\\s*=\\s*(\\w+)", arguments)
        .or(() -> findConfigValue("/featureGates/" + name))
        .map(value -> value.matches("(?i)true|t|1"));
  }

  /** kubeadm writes this flag for the kubelets that have it. */
  Optional<String> findSandboxImage() {
    return findFlag(arguments, "--pod-infra-container-image");
  }

  private Optional<String> findSetting(String flag, String pointer) {
    return findFlag(arguments, flag).or(() -> findConfigValue(pointer));
  }

  private Optional<String> findConfigValue(String pointer) {
    return configs.reversed().stream()
        .map(config -> config.at(pointer).asText(""))
        .filter(value -> !value.isEmpty())
        .findFirst();
  }

  private static Optional<String> findFlag(List<String> arguments, String name) {
    return findLastMatch("\0" + name + "[=\0]([^\0]*)", arguments)
        .filter(value -> !value.isEmpty());
  }

  private static Optional<String> findLastMatch(String pattern, List<String> arguments) {
    return Pattern.compile(pattern)
        .matcher("\0" + String.join("\0", arguments))
        .results()
        .map(match -> match.group(1))
        .reduce((_, later) -> later);
  }
}
