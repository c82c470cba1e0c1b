package io.dockline.shim.oci;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ArrayNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.dockline.api.v1.ContainerConfig;
import io.dockline.api.v1.IDMapping;
import io.dockline.api.v1.LinuxContainerSecurityContext;
import io.dockline.api.v1.NamespaceMode;
import io.dockline.api.v1.NamespaceOption;
import io.dockline.api.v1.PodSandboxConfig;
import io.dockline.shim.linux.Namespaces;
import io.dockline.shim.spec.Capabilities;
import io.dockline.shim.spec.SandboxTranslator;
import io.dockline.shim.spec.UserNamespaces;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * Edits the OCI spec that Docker wrote for a container of a pinned sandbox. Pure, and it preserves
 * the fields that it does not know.
 */
final class SpecEditor {
  private static final List<String> CAPABILITY_SETS =
      List.of("bounding", "effective", "permitted", "inheritable", "ambient");

  private SpecEditor() {}

  /** Makes the container join the sandbox's namespaces. {@code config} is empty for its init. */
  static void edit(
      ObjectNode spec, String sandboxId, PodSandboxConfig pod, ContainerConfig config) {
    LinuxContainerSecurityContext security = config.getLinux().getSecurityContext();
    joinNamespaces(spec, sandboxId, pod, security.getNamespaceOptions());
    MountEditor.edit(spec, pod, config.getMountsList());
    if (security.getReadonlyRootfs()) {
      spec.withObjectProperty("root").put("readonly", true);
    }
    for (String capability : Capabilities.getAmbientNames(security.getCapabilities())) {
      addAmbientCapability(spec.withObject("/process/capabilities"), capability);
    }
  }

  private static void joinNamespaces(
      ObjectNode spec, String sandboxId, PodSandboxConfig pod, NamespaceOption requested) {
    Map<Namespaces.Type, Path> pins = RuntimePaths.getPins(sandboxId, pod);
    ObjectNode linux = spec.withObjectProperty("linux");
    ArrayNode namespaces = linux.withArrayProperty("namespaces");
    setNamespace(namespaces, "network", pins.get(Namespaces.Type.NET));
    if (requested.getIpc() == NamespaceMode.POD) {
      setNamespace(namespaces, "ipc", pins.get(Namespaces.Type.IPC));
    }
    setNamespace(
        namespaces,
        "uts",
        SandboxTranslator.usesHostUts(pod) ? null : pins.get(Namespaces.Type.UTS));
    // The sandbox has set these. The runtime would undo later changes, such as a CNI plugin's.
    spec.remove(List.of("hostname", "domainname"));
    linux.remove("sysctl");
    UserNamespaces.find(pod)
        .ifPresent(
            userNamespace -> {
              setNamespace(namespaces, "user", pins.get(Namespaces.Type.USER));
              setIdMappings(linux, userNamespace.getUidsList(), userNamespace.getGidsList());
            });
  }

  /** A null {@code pin} selects the host's namespace. */
  private static void setNamespace(ArrayNode namespaces, String type, @Nullable Path pin) {
    namespaces.removeIf(namespace -> namespace.path("type").asText().equals(type));
    if (pin != null) {
      namespaces.addObject().put("type", type).put("path", pin.toString());
    }
  }

  /** Sets the ID mappings of {@code target}, which is the spec's {@code linux} or a mount. */
  static void setIdMappings(ObjectNode target, List<IDMapping> uids, List<IDMapping> gids) {
    addMappings(target.putArray("uidMappings"), uids);
    addMappings(target.putArray("gidMappings"), gids);
  }

  private static void addMappings(ArrayNode target, List<IDMapping> mappings) {
    for (IDMapping mapping : mappings) {
      target
          .addObject()
          .put("containerID", Integer.toUnsignedLong(mapping.getContainerId()))
          .put("hostID", Integer.toUnsignedLong(mapping.getHostId()))
          .put("size", Integer.toUnsignedLong(mapping.getLength()));
    }
  }

  /** Docker has put the capability in the bounding set, unless it is dropped or does not exist. */
  private static void addAmbientCapability(ObjectNode sets, String capability) {
    if (containsText(sets.path("bounding"), capability)) {
      for (String name : CAPABILITY_SETS) {
        if (!containsText(sets.path(name), capability)) {
          sets.withArrayProperty(name).add(capability);
        }
      }
    }
  }

  private static boolean containsText(JsonNode array, String text) {
    return array.valueStream().anyMatch(item -> item.asText().equals(text));
  }
}
