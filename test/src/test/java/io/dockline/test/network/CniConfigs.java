package io.dockline.test.network;

import io.dockline.test.fixture.Node;
import io.dockline.test.fixture.Server;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFilePermissions;
import java.util.stream.Stream;

/** Temporary CNI config and plugin directories. The node's real plugins remain on the path. */
final class CniConfigs {
  private final Path configDirectory = Node.createTempDirectory("net.d");
  private final Path pluginDirectory = Node.createTempDirectory("cni-bin");

  /** Restarts {@code server} with these directories. */
  CniConfigs(Server server) {
    server.restartWith(
        "--cni-conf-dir=" + configDirectory,
        "--cni-bin-dir=" + pluginDirectory + ",/opt/cni/bin",
        "--cni-cache-dir=/var/lib/cni/cache");
  }

  /** Returns the JSON fields of a ptp plugin that allocates addresses from {@code subnet}. */
  static String formatPtpFields(String subnet) {
    return "'type': 'ptp', 'ipam': {'type': 'host-local', 'subnet': '" + subnet + "'}";
  }

  /** Writes a config file, replacing single quotes in {@code json} with double quotes. */
  Path writeConfig(String fileName, String json) throws IOException {
    return Files.writeString(configDirectory.resolve(fileName), json.replace('\'', '"'));
  }

  Path writeConfigList(String version, String plugins) throws IOException {
    return writeConfig(
        "10.conflist",
        "{'cniVersion': '%s', 'name': 'own', 'plugins': [%s]}".formatted(version, plugins));
  }

  /** Installs a shell script as the plugin {@code type}, and returns its path. */
  Path installPlugin(String type, String script) throws IOException {
    Path executable = Files.writeString(pluginDirectory.resolve(type), "#!/bin/sh\n" + script);
    return Files.setPosixFilePermissions(executable, PosixFilePermissions.fromString("rwx------"));
  }

  /**
   * Installs the plugin {@code spy}, which records its input and delegates to the real plugin
   * {@code type}. Distributions' plugins lack CNI 1.1.0, so the delegate receives 1.0.0, which has
   * the same result format.
   */
  void installSpyPlugin(String type) throws IOException {
    installPlugin(
        "spy",
        """
        case $CNI_COMMAND in
          VERSION) echo '{"supportedVersions": ["0.3.1", "0.4.0", "1.0.0", "1.1.0"]}'; exit;;
          STATUS|GC) exit;;
        esac
        echo "$CNI_ARGS" >%1$s/$CNI_COMMAND.args
        tee %1$s/$CNI_COMMAND.json | sed 's/"1.1.0"/"1.0.0"/g' | /opt/cni/bin/%2$s
        """
            .formatted(pluginDirectory, type));
  }

  /** Reads a file that the spy plugin recorded, such as {@code ADD.json} or {@code DEL.args}. */
  String readSpyRecord(String fileName) throws IOException {
    return Files.readString(pluginDirectory.resolve(fileName));
  }

  void deleteConfigs() throws IOException {
    try (Stream<Path> files = Files.list(configDirectory)) {
      for (Path file : files.toList()) {
        Files.delete(file);
      }
    }
  }
}
