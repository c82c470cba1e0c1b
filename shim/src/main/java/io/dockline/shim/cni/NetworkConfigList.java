package io.dockline.shim.cni;

import static io.dockline.shim.util.JsonFields.getIgnoringCase;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.dockline.shim.util.Text;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/**
 * A CNI network config: a named chain of plugins.
 *
 * @param versions the supported versions that the config allows, oldest first; never empty
 * @param gcDisabled the value of {@code disableGC}
 */
record NetworkConfigList(
    String name, List<CniVersion> versions, List<PluginConfig> plugins, boolean gcDisabled) {
  private static final int MAX_PLUGIN_COUNT = 64;

  /** The length is limited because a cache file's name has the network name and a sandbox ID. */
  private static final Pattern NAME = Pattern.compile("[a-zA-Z0-9][a-zA-Z0-9_.-]{0,179}");

  /** Loads the plugins that are appended to a network's inline plugins. */
  interface DropInLoader {
    List<PluginConfig> loadPlugins(String networkName) throws IOException;
  }

  /** Parses the content of a {@code .conf} or {@code .json} file. */
  static NetworkConfigList parseSinglePlugin(ObjectNode root) throws IOException {
    return new NetworkConfigList(
        parseName(root),
        parseVersions(root),
        List.of(PluginConfig.parse(root)),
        parseBoolean(root, "disableGC"));
  }

  /** Parses the content of a {@code .conflist} file. */
  static NetworkConfigList parseList(ObjectNode root, DropInLoader dropIns) throws IOException {
    String name = parseName(root);
    List<CniVersion> versions = parseVersions(root);
    JsonNode inlinePlugins = getIgnoringCase(root, "plugins");
    List<PluginConfig> plugins = new ArrayList<>();
    for (JsonNode plugin : inlinePlugins) {
      plugins.add(PluginConfig.parse(plugin));
    }
    if (!parseBoolean(root, "loadOnlyInlinedPlugins")) {
      plugins.addAll(dropIns.loadPlugins(name));
    }
    if (!(inlinePlugins.isArray() || inlinePlugins.isMissingNode())
        || plugins.isEmpty()
        || plugins.size() > MAX_PLUGIN_COUNT) {
      throw new IOException("\"plugins\" must be a list of 1 to " + MAX_PLUGIN_COUNT + " plugins");
    }
    return new NetworkConfigList(
        name, versions, List.copyOf(plugins), parseBoolean(root, "disableGC"));
  }

  private static String parseName(ObjectNode root) throws IOException {
    String name = getIgnoringCase(root, "name").asText("");
    if (!NAME.matcher(name).matches()) {
      throw new IOException(
          "\"name\" must be 1 to 180 ASCII letters, digits, '_', '.' or '-', starting with a letter or digit, and is "
              + Text.quote(name));
    }
    return name;
  }

  private static List<CniVersion> parseVersions(ObjectNode root) throws IOException {
    List<String> declared =
        Stream.concat(
                Stream.of(getIgnoringCase(root, "cniVersion")),
                getIgnoringCase(root, "cniVersions").valueStream())
            .map(version -> version.asText(""))
            .filter(version -> !version.isEmpty())
            .toList();
    if (declared.isEmpty()) {
      return List.of(CniVersion.V0_1_0);
    }
    List<CniVersion> supported =
        Stream.of(CniVersion.values())
            .filter(version -> declared.contains(version.toString()))
            .toList();
    if (supported.isEmpty()) {
      throw new IOException(
          "\"cniVersion\" is %s, expected one of %s"
              .formatted(Text.quote(String.join(", ", declared)), List.of(CniVersion.values())));
    }
    return supported;
  }

  /** Like libcni, also accepts the strings "true" and "false" in any case. */
  private static boolean parseBoolean(ObjectNode root, String field) throws IOException {
    String value = getIgnoringCase(root, field).asText("false");
    if (!value.matches("(?i)true|false")) {
      throw new IOException(
          "\"%s\" is %s, expected true or false".formatted(field, Text.quote(value)));
    }
    return Boolean.parseBoolean(value);
  }

  /** Returns the version that plugins are called with. */
  CniVersion getVersion() {
    return versions.getLast();
  }

  NetworkConfigList withVersions(List<CniVersion> newVersions) {
    return new NetworkConfigList(name, List.copyOf(newVersions), plugins, gcDisabled);
  }

  NetworkConfigList withName(String newName) {
    return new NetworkConfigList(newName, versions, plugins, gcDisabled);
  }

  boolean hasCapability(String capability) {
    return plugins.stream().anyMatch(plugin -> plugin.getCapabilities().contains(capability));
  }

  /** Returns the standard input of {@code plugin}, without the fields of an {@link Attachment}. */
  ObjectNode buildRequest(PluginConfig plugin) {
    return plugin.json().deepCopy().put("name", name).put("cniVersion", getVersion().toString());
  }

  /** Serializes this network as a config list with {@link #getVersion} and all plugins inline. */
  byte[] toBytes() {
    ObjectNode root =
        CniJson.createObject().put("cniVersion", getVersion().toString()).put("name", name);
    root.putArray("plugins").addAll(plugins.stream().map(PluginConfig::json).toList());
    return CniJson.toBytes(root);
  }
}
