package io.dockline.shim.cni;

import static io.dockline.shim.util.JsonFields.getIgnoringCase;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.MissingNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;

/**
 * One sandbox on one network, with all the inputs of its ADD and DEL calls.
 *
 * @param netns the path of the sandbox's network namespace, or empty if that no longer exists
 * @param args {@code CNI_ARGS}, as an array of name-value pairs
 * @param capabilityArgs the {@code runtimeConfig} values by capability name
 * @param result the result of ADD, or a missing node until ADD has succeeded
 */
record Attachment(
    String sandboxId,
    String netns,
    NetworkConfigList network,
    JsonNode args,
    JsonNode capabilityArgs,
    JsonNode result) {
  static final String INTERFACE_NAME = "eth0";

  /** The fields of a bandwidth config that sets no static limit. */
  private static final List<String> COMMON_FIELDS = List.of("type", "name", "capabilities");

  Attachment withResult(JsonNode newResult) {
    return new Attachment(sandboxId, netns, network, args, capabilityArgs, newResult);
  }

  Attachment withNetns(String newNetns) {
    return new Attachment(sandboxId, newNetns, network, args, capabilityArgs, result);
  }

  /**
   * Returns this attachment with the plugins and version of {@code newNetwork}. It retains its
   * network name, by which plugins key their state, and its capability values. {@code defaultArgs}
   * supplies the capability values that it lacks.
   */
  Attachment withNetwork(NetworkConfigList newNetwork, ObjectNode defaultArgs) {
    ObjectNode mergedArgs = defaultArgs.deepCopy();
    capabilityArgs.forEachEntry(mergedArgs::set);
    return new Attachment(
        sandboxId, netns, newNetwork.withName(network.name()), args, mergedArgs, result);
  }

  boolean hasResult() {
    return result.isObject();
  }

  Map<String, String> buildEnvironment() {
    String joinedArgs =
        args.valueStream()
            .map(pair -> pair.path(0).asText() + "=" + pair.path(1).asText())
            .collect(Collectors.joining(";"));
    return Map.ofEntries(
        Map.entry("CNI_CONTAINERID", sandboxId),
        Map.entry("CNI_NETNS", netns),
        Map.entry("CNI_IFNAME", INTERFACE_NAME),
        Map.entry("CNI_ARGS", joinedArgs));
  }

  /** Returns the standard input of {@code plugin}. {@code prevResult} may be a missing node. */
  ObjectNode buildRequest(PluginConfig plugin, JsonNode prevResult) {
    ObjectNode request = network.buildRequest(plugin);
    ObjectNode runtimeConfig = buildRuntimeConfig(plugin);
    if (!runtimeConfig.isEmpty()) {
      request.set("runtimeConfig", runtimeConfig);
    }
    if (prevResult instanceof ObjectNode object) {
      request.set("prevResult", CniResults.convert(object, network.getVersion()));
    }
    return request;
  }

  ObjectNode buildDelRequest(PluginConfig plugin) {
    return buildRequest(
        plugin,
        network.getVersion().isAtLeast(CniVersion.V0_4_0) ? result : MissingNode.getInstance());
  }

  /**
   * Returns the chain without the portmap and bandwidth plugins that have no input for this pod.
   * Those would only echo {@code prevResult}, at the cost of one process each.
   */
  List<PluginConfig> getRequiredPlugins() {
    return network.plugins().stream().filter(this::isRequired).toList();
  }

  private boolean isRequired(PluginConfig plugin) {
    ObjectNode json = plugin.json();
    return !buildRuntimeConfig(plugin).valueStream().allMatch(JsonNode::isEmpty)
        || switch (plugin.type()) {
          case "portmap" -> !getIgnoringCase(json, "runtimeConfig").isMissingNode();
          case "bandwidth" ->
              !json.propertyStream().map(Map.Entry::getKey).allMatch(COMMON_FIELDS::contains);
          default -> true;
        };
  }

  private ObjectNode buildRuntimeConfig(PluginConfig plugin) {
    ObjectNode runtimeConfig = CniJson.createObject();
    for (String capability : plugin.getCapabilities()) {
      if (capabilityArgs.has(capability)) {
        runtimeConfig.set(capability, capabilityArgs.get(capability));
      }
    }
    return runtimeConfig;
  }
}
