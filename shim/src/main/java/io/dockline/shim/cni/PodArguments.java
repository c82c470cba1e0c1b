package io.dockline.shim.cni;

import com.fasterxml.jackson.databind.node.ArrayNode;
import com.fasterxml.jackson.databind.node.MissingNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.dockline.api.v1.DNSConfig;
import io.dockline.api.v1.PodSandboxConfig;
import io.dockline.api.v1.PodSandboxMetadata;
import io.dockline.api.v1.PortMapping;
import io.dockline.api.v1.Protocol;
import io.dockline.shim.util.CriException;
import io.dockline.shim.util.Text;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.regex.Pattern;

/** Translates a sandbox config to {@code CNI_ARGS} and capability arguments. */
final class PodArguments {
  static final String IP_RANGES = "ipRanges";

  private static final String PORT_MAPPINGS = "portMappings";
  private static final int MAX_PORT = 65535;

  /** {@code CNI_ARGS} has no escape syntax for these characters. */
  private static final Pattern RESERVED_CHARACTER = Pattern.compile("[;=\\p{Cntrl}]");

  private PodArguments() {}

  /** Returns the attachment for ADD. Rejects, by field name, a config that ADD cannot apply. */
  static Attachment createAttachment(
      SandboxEndpoint endpoint, NetworkConfigList network, List<String> podCidrs) {
    PodSandboxConfig config = endpoint.config();
    validateArg("config.metadata.namespace", config.getMetadata().getNamespace());
    validateArg("config.metadata.name", config.getMetadata().getName());
    validateArg("config.metadata.uid", config.getMetadata().getUid());
    ObjectNode _ = Bandwidth.parseAnnotations(config.getAnnotationsMap());
    if (network.hasCapability(PORT_MAPPINGS)) {
      for (int index = 0; index < config.getPortMappingsCount(); index++) {
        if (config.getPortMappings(index).getHostPort() > 0) {
          validatePortMapping(config.getPortMappings(index), index);
        }
      }
    }
    return createAttachmentForDel(endpoint, network, podCidrs);
  }

  /**
   * Like {@link #createAttachment}, but omits invalid values instead of rejecting them: a sandbox
   * that another runtime created may have any config, and must still be removable.
   */
  static Attachment createAttachmentForDel(
      SandboxEndpoint endpoint, NetworkConfigList network, List<String> podCidrs) {
    return new Attachment(
        endpoint.sandboxId(),
        endpoint.netns(),
        network,
        buildArgs(endpoint),
        buildCapabilityArgs(endpoint, network, podCidrs),
        MissingNode.getInstance());
  }

  static ObjectNode buildCapabilityArgs(
      SandboxEndpoint endpoint, NetworkConfigList network, List<String> podCidrs) {
    PodSandboxConfig config = endpoint.config();
    ObjectNode args = CniJson.createObject();
    // Kubelet lists every container port, with a host_port of 0 if the port is not published.
    config.getPortMappingsList().stream()
        .filter(port -> port.getHostPort() > 0 && port.getContainerPort() > 0)
        .forEach(port -> args.withArrayProperty(PORT_MAPPINGS).add(buildPortMapping(port)));
    ObjectNode bandwidth = parseBandwidthOrEmpty(config);
    if (!bandwidth.isEmpty()) {
      args.set("bandwidth", bandwidth);
    }
    if (config.hasDnsConfig()) {
      args.set("dns", buildDns(config.getDnsConfig()));
    }
    if (!endpoint.cgroupParent().isEmpty()) {
      args.put("cgroupPath", endpoint.cgroupParent());
    }
    podCidrs.forEach(
        cidr -> args.withArrayProperty(IP_RANGES).addArray().addObject().put("subnet", cidr));
    config.getAnnotationsMap().forEach(args.putObject("io.kubernetes.cri.pod-annotations")::put);
    // These arguments are stored and annotations can contain secrets, so unused ones are dropped.
    return args.retain(
        args.propertyStream().map(Map.Entry::getKey).filter(network::hasCapability).toList());
  }

  /** Rejects port mappings that Docker cannot publish on its bridge. */
  static void validateDockerPortMappings(PodSandboxConfig config) {
    for (int index = 0; index < config.getPortMappingsCount(); index++) {
      PortMapping port = config.getPortMappings(index);
      if (port.getHostPort() != 0) {
        validatePortMapping(port, index);
        if (!port.getHostIp().isEmpty() && !IpAddresses.isAddress(port.getHostIp())) {
          throw CriException.invalidArgument(
              formatPortField(index, "host_ip"),
              Text.quote(port.getHostIp()) + " is not an IP address");
        }
      }
    }
  }

  private static ArrayNode buildArgs(SandboxEndpoint endpoint) {
    PodSandboxMetadata pod = endpoint.config().getMetadata();
    ArrayNode args = CniJson.createObject().arrayNode();
    addArg(args, "IgnoreUnknown", "1");
    addArg(args, "K8S_POD_NAMESPACE", pod.getNamespace());
    addArg(args, "K8S_POD_NAME", pod.getName());
    addArg(args, "K8S_POD_INFRA_CONTAINER_ID", endpoint.sandboxId());
    addArg(args, "K8S_POD_UID", pod.getUid());
    return args;
  }

  private static void addArg(ArrayNode args, String name, String value) {
    if (!RESERVED_CHARACTER.matcher(value).find()) {
      args.addArray().add(name).add(value);
    }
  }

  private static void validateArg(String field, String value) {
    if (RESERVED_CHARACTER.matcher(value).find()) {
      throw CriException.invalidArgument(
          field, "CNI_ARGS cannot contain ';', '=' or a control character: " + Text.quote(value));
    }
  }

  private static ObjectNode parseBandwidthOrEmpty(PodSandboxConfig config) {
    try {
      return Bandwidth.parseAnnotations(config.getAnnotationsMap());
    } catch (CriException _) {
      return CniJson.createObject();
    }
  }

  /**
   * The API server does not validate {@code hostIP}; as in containerd, the plugin interprets it.
   */
  private static ObjectNode buildPortMapping(PortMapping port) {
    return CniJson.createObject()
        .put("hostPort", port.getHostPort())
        .put("containerPort", port.getContainerPort())
        .put("protocol", port.getProtocol().name().toLowerCase(Locale.ROOT))
        .put("hostIP", port.getHostIp());
  }

  private static void validatePortMapping(PortMapping port, int index) {
    validatePort(formatPortField(index, "host_port"), port.getHostPort());
    validatePort(formatPortField(index, "container_port"), port.getContainerPort());
    if (port.getProtocol() == Protocol.UNRECOGNIZED) {
      throw CriException.invalidArgument(
          formatPortField(index, "protocol"), port.getProtocolValue() + " is not TCP, UDP or SCTP");
    }
  }

  private static void validatePort(String field, int port) {
    if (port < 1 || port > MAX_PORT) {
      throw CriException.invalidArgument(field, port + " is not between 1 and " + MAX_PORT);
    }
  }

  private static String formatPortField(int index, String name) {
    return "config.port_mappings[" + index + "]." + name;
  }

  private static ObjectNode buildDns(DNSConfig config) {
    ObjectNode dns = CniJson.createObject();
    config.getServersList().forEach(dns.putArray("servers")::add);
    config.getSearchesList().forEach(dns.putArray("searches")::add);
    config.getOptionsList().forEach(dns.putArray("options")::add);
    return dns;
  }
}
