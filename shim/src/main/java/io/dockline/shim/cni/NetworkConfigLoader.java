package io.dockline.shim.cni;

import static java.util.stream.Collectors.joining;

import com.fasterxml.jackson.databind.node.ObjectNode;
import io.dockline.shim.cni.NetworkProblem.Reason;
import io.dockline.shim.cni.PluginExecutor.PluginNotFoundException;
import io.dockline.shim.util.CriException;
import io.dockline.shim.util.Text;
import java.io.IOException;
import java.nio.file.DirectoryStream;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.NotDirectoryException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.atomic.AtomicReference;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Loads the configs in {@code --cni-conf-dir}. They are small, so nothing is cached. */
final class NetworkConfigLoader {
  private static final Logger LOG = LoggerFactory.getLogger(NetworkConfigLoader.class);
  private static final int MAX_FILE_BYTES = 1 << 20;

  /**
   * The result of {@link #selectNetwork}.
   *
   * @param skipped one problem for each file that precedes the selected one
   */
  record Selection(
      Path directory, Optional<NetworkConfigList> network, List<NetworkProblem> skipped) {
    NetworkConfigList getNetworkOrThrow() {
      return network.orElseThrow(() -> describeFailure().toException());
    }

    /** Returns why {@link #network} is empty. */
    NetworkProblem describeFailure() {
      boolean pluginMissing =
          skipped.stream().anyMatch(problem -> problem.reason() == Reason.PLUGIN_NOT_FOUND);
      return new NetworkProblem(
          pluginMissing ? Reason.PLUGIN_NOT_FOUND : Reason.INVALID_CONFIG,
          skipped.isEmpty()
              ? "no CNI config (*.conf, *.conflist or *.json) in " + directory
              : skipped.stream()
                  .map(NetworkProblem::message)
                  .collect(joining("; ", "no valid CNI config: ", "")));
    }
  }

  private final Path directory;
  private final PluginVersionCache pluginVersions;
  private final AtomicReference<List<NetworkProblem>> lastLogged = new AtomicReference<>(List.of());

  NetworkConfigLoader(Path directory, PluginExecutor executor) {
    this.directory = directory;
    this.pluginVersions = new PluginVersionCache(executor);
  }

  /** Selects the first file that parses, and whose plugins exist and support its version. */
  Selection selectNetwork() {
    List<NetworkProblem> skipped = new ArrayList<>();
    for (Path file : listConfigFiles()) {
      try {
        NetworkConfigList network = negotiateVersion(parseFile(file));
        if (!skipped.equals(lastLogged.getAndSet(skipped))) {
          skipped.forEach(
              problem -> LOG.warn("using CNI config {} and skipping {}", file, problem.message()));
        }
        return new Selection(directory, Optional.of(network), skipped);
      } catch (IOException e) {
        skipped.add(
            new NetworkProblem(
                e instanceof PluginNotFoundException
                    ? Reason.PLUGIN_NOT_FOUND
                    : Reason.INVALID_CONFIG,
                Text.toSingleLine(CriException.fromIoException(file.toString(), e).getMessage())));
      }
    }
    return new Selection(directory, Optional.empty(), skipped);
  }

  /** Returns the config files, sorted by name. */
  List<Path> listConfigFiles() {
    try {
      return listFiles(directory, "*.{conf,conflist,json}");
    } catch (IOException e) {
      throw CriException.fromIoException("list CNI configs in " + directory, e);
    }
  }

  NetworkConfigList parseFile(Path file) throws IOException {
    ObjectNode root = readJson(file);
    return file.toString().endsWith(".conflist")
        ? NetworkConfigList.parseList(root, this::loadDropInPlugins)
        : NetworkConfigList.parseSinglePlugin(root);
  }

  /** Returns {@code network} restricted to the versions that all of its plugins support. */
  NetworkConfigList negotiateVersion(NetworkConfigList network) throws IOException {
    List<CniVersion> versions = new ArrayList<>(network.versions());
    for (PluginConfig plugin : network.plugins()) {
      List<String> supported = pluginVersions.getSupportedVersions(plugin.type());
      versions.removeIf(version -> !supported.isEmpty() && !supported.contains(version.toString()));
      if (versions.isEmpty()) {
        throw new IOException(
            "plugin %s supports CNI versions %s, not %s"
                .formatted(plugin.type(), supported, network.versions()));
      }
    }
    return network.withVersions(versions);
  }

  /** Loads {@code NETWORK_NAME/*.conf} in name order, as libcni does. */
  private List<PluginConfig> loadDropInPlugins(String networkName) throws IOException {
    List<PluginConfig> plugins = new ArrayList<>();
    for (Path file : listFiles(directory.resolve(networkName), "*.conf")) {
      try {
        plugins.add(PluginConfig.parse(readJson(file)));
      } catch (IOException e) {
        throw new IOException(CriException.fromIoException(file.toString(), e).getMessage(), e);
      }
    }
    return plugins;
  }

  private static ObjectNode readJson(Path file) throws IOException {
    long size = Files.size(file);
    if (size > MAX_FILE_BYTES) {
      throw new IOException("the size of " + size + " bytes exceeds the limit of 1 MiB");
    }
    return CniJson.parseObject(Files.readAllBytes(file));
  }

  private static List<Path> listFiles(Path parent, String glob) throws IOException {
    List<Path> files = new ArrayList<>();
    try (DirectoryStream<Path> entries = Files.newDirectoryStream(parent, glob)) {
      entries.forEach(files::add);
    } catch (NoSuchFileException | NotDirectoryException _) {
      return List.of();
    }
    return files.stream().filter(Files::isRegularFile).sorted().toList();
  }
}
