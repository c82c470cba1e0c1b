package io.dockline.shim.spec;

import com.google.protobuf.Message;
import io.dockline.api.v1.ContainerConfig;
import io.dockline.api.v1.LinuxContainerSecurityContext;
import io.dockline.api.v1.LinuxSandboxSecurityContext;
import io.dockline.api.v1.PodSandboxConfig;
import io.dockline.shim.util.CriException;
import java.util.List;
import java.util.Set;
import java.util.stream.Stream;

/**
 * Handles request fields from a newer CRI than ours, which arrive as numbers without names.
 *
 * <p>A field added to a mount, a device or a security profile is one that the pod asked for, so it
 * is rejected. Elsewhere a newer kubelet can set a field for every pod, as it does with {@code
 * userns_options}. Rejecting that would stop all pods on the node, so it is reported and ignored.
 */
public final class UnknownFields {
  private UnknownFields() {}

  static void rejectUnknownFields(ContainerConfig config) {
    config.getMountsList().forEach(mount -> checkMessage("config.mounts", mount));
    config.getDevicesList().forEach(device -> checkMessage("config.devices", device));
    config.getCDIDevicesList().forEach(device -> checkMessage("config.CDI_devices", device));
    LinuxContainerSecurityContext security = config.getLinux().getSecurityContext();
    checkMessage(SecurityContextTranslator.FIELD + "capabilities", security.getCapabilities());
    checkMessage(SecurityContextTranslator.FIELD + "seccomp", security.getSeccomp());
    checkMessage(SecurityContextTranslator.FIELD + "apparmor", security.getApparmor());
    checkMessage(SecurityContextTranslator.FIELD + "selinux_options", security.getSelinuxOptions());
  }

  /** Returns a warning for each message in {@code config} whose unknown fields are ignored. */
  public static List<String> describeIgnored(ContainerConfig config) {
    LinuxContainerSecurityContext security = config.getLinux().getSecurityContext();
    return describeMessages(
        config,
        config.getImage(),
        config.getLinux(),
        config.getLinux().getResources(),
        security,
        security.getNamespaceOptions());
  }

  /** Returns a warning for each message in {@code config} whose unknown fields are ignored. */
  public static List<String> describeIgnored(PodSandboxConfig config) {
    LinuxSandboxSecurityContext security = config.getLinux().getSecurityContext();
    return describeMessages(
        config, config.getDnsConfig(), config.getLinux(), security, security.getNamespaceOptions());
  }

  private static void checkMessage(String field, Message message) {
    if (!getFieldNumbers(message).isEmpty()) {
      throw CriException.invalidArgument(field, describeMessage(message));
    }
  }

  private static List<String> describeMessages(Message... messages) {
    return Stream.of(messages)
        .filter(message -> !getFieldNumbers(message).isEmpty())
        .map(message -> "ignoring request fields: " + describeMessage(message))
        .toList();
  }

  private static String describeMessage(Message message) {
    return "%s has the field numbers %s from a newer CRI; upgrade dockline"
        .formatted(message.getDescriptorForType().getName(), getFieldNumbers(message));
  }

  private static Set<Integer> getFieldNumbers(Message message) {
    return message.getUnknownFields().asMap().keySet();
  }
}
