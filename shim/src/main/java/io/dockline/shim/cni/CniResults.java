package io.dockline.shim.cni;

import static io.dockline.shim.util.JsonFields.getIgnoringCase;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.util.Comparator;
import java.util.List;
import java.util.Optional;
import java.util.stream.Stream;

/** Reads and converts the results of CNI ADD, in the format of any {@link CniVersion}. */
final class CniResults {
  /** The fields that hold the addresses before {@link CniVersion#V0_3_0}. */
  private static final List<String> LEGACY_FIELDS = List.of("ip4", "ip6");

  private CniResults() {}

  /** Returns the addresses of the pod's interface, IPv4 first. */
  static List<String> getPodAddresses(JsonNode result) {
    return streamIpConfigs(result)
        .filter(ipConfig -> isOnPodInterface(ipConfig, result))
        .map(CniResults::getCidr)
        .filter(IpAddresses::isCidr)
        .map(IpAddresses::getAddress)
        .distinct()
        .sorted(Comparator.comparing(IpAddresses::isIpv6))
        .toList();
  }

  /** Returns the first address in {@code result} that is not in CIDR notation. */
  static Optional<String> findInvalidAddress(JsonNode result) {
    return streamIpConfigs(result)
        .map(CniResults::getCidr)
        .filter(cidr -> !IpAddresses.isCidr(cidr))
        .findFirst();
  }

  /**
   * Returns a copy of {@code result} in the format of {@code version}. A plugin may omit {@code
   * cniVersion} or respond in another version than requested, and other plugins reject such a
   * {@code prevResult}. Versions before 0.3.0 define no {@code prevResult}, so nothing is converted
   * to them.
   */
  static ObjectNode convert(ObjectNode result, CniVersion version) {
    ObjectNode converted = result.deepCopy();
    if (!version.isAtLeast(CniVersion.V0_3_0)) {
      return converted;
    }
    converted.put("cniVersion", version.toString());
    for (String field : LEGACY_FIELDS) {
      if (converted.remove(field) instanceof ObjectNode ipConfig) {
        ipConfig.path("routes").forEach(route -> converted.withArrayProperty("routes").add(route));
        ipConfig.put("address", getCidr(ipConfig)).remove(List.of("ip", "routes"));
        converted.withArrayProperty("ips").add(ipConfig);
      }
    }
    for (JsonNode element : getIgnoringCase(converted, "ips")) {
      if (element instanceof ObjectNode ipConfig) {
        if (version.isAtLeast(CniVersion.V1_0_0)) {
          ipConfig.remove("version");
        } else {
          ipConfig.put("version", IpAddresses.isIpv6(getCidr(ipConfig)) ? "6" : "4");
        }
      }
    }
    return converted;
  }

  private static Stream<JsonNode> streamIpConfigs(JsonNode result) {
    return Stream.concat(
        getIgnoringCase(result, "ips").valueStream(),
        LEGACY_FIELDS.stream()
            .map(field -> getIgnoringCase(result, field))
            .filter(JsonNode::isObject));
  }

  private static String getCidr(JsonNode ipConfig) {
    return getIgnoringCase(ipConfig, "address").asText(getIgnoringCase(ipConfig, "ip").asText(""));
  }

  /** An address without a valid {@code interface} index belongs to the pod's interface. */
  private static boolean isOnPodInterface(JsonNode ipConfig, JsonNode result) {
    JsonNode networkInterface =
        getIgnoringCase(result, "interfaces")
            .path(getIgnoringCase(ipConfig, "interface").asInt(-1));
    return networkInterface.isMissingNode()
        || getIgnoringCase(networkInterface, "name").asText().equals(Attachment.INTERFACE_NAME);
  }
}
