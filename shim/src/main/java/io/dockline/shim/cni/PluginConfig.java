package io.dockline.shim.cni;

import static io.dockline.shim.util.JsonFields.getIgnoringCase;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.dockline.shim.util.Text;
import java.io.IOException;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/**
 * The config of one plugin in a {@link NetworkConfigList}.
 *
 * @param type the file name of the plugin's executable
 */
record PluginConfig(String type, ObjectNode json) {
  private static final Pattern FILE_NAME = Pattern.compile("(?!\\.\\.?$)[^/\\\\\\p{Cntrl}]+");

  static PluginConfig parse(JsonNode json) throws IOException {
    String type = getIgnoringCase(json, "type").asText("");
    if (type.isEmpty() || !(json instanceof ObjectNode object)) {
      throw new IOException(
          json.has("plugins")
              ? "a list of \"plugins\" belongs in a file whose name ends in .conflist"
              : "a plugin has no \"type\"");
    }
    if (!FILE_NAME.matcher(type).matches() || !type.equals(type.strip())) {
      throw new IOException("\"type\" must be a plain file name, and is " + Text.quote(type));
    }
    JsonNode capabilities = getIgnoringCase(json, "capabilities");
    if (capabilities.isArray()
        || capabilities.isTextual()
        || !capabilities.valueStream().allMatch(value -> value.isBoolean() || value.isNull())) {
      throw new IOException("\"capabilities\" of " + type + " must map names to true or false");
    }
    return new PluginConfig(type, object);
  }

  /** Returns the names of the enabled capabilities, which select the {@code runtimeConfig}. */
  List<String> getCapabilities() {
    return getIgnoringCase(json, "capabilities")
        .propertyStream()
        .filter(entry -> entry.getValue().booleanValue())
        .map(Map.Entry::getKey)
        .toList();
  }

  JsonNode getIpam() {
    return getIgnoringCase(json, "ipam");
  }

  /** Returns the IPAM plugin that this plugin delegates to. */
  Optional<String> findIpamType() {
    return Optional.of(getIgnoringCase(getIpam(), "type").asText(""))
        .filter(FILE_NAME.asMatchPredicate());
  }

  /** Returns the subnets in {@code ipam}, in both of the host-local plugin's notations. */
  List<String> getSubnets() {
    Stream<JsonNode> ranges =
        getIgnoringCase(getIpam(), "ranges").valueStream().flatMap(JsonNode::valueStream);
    return Stream.concat(Stream.of(getIpam()), ranges)
        .map(range -> getIgnoringCase(range, "subnet").asText(""))
        .filter(subnet -> !subnet.isEmpty())
        .toList();
  }

  /** Returns whether the {@code ipRanges} capability is the plugin's only source of addresses. */
  boolean requiresPodCidr() {
    return getCapabilities().contains(PodArguments.IP_RANGES)
        && findIpamType().equals(Optional.of("host-local"))
        && getSubnets().isEmpty();
  }
}
