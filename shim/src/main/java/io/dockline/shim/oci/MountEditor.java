package io.dockline.shim.oci;

import com.fasterxml.jackson.databind.node.ArrayNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.dockline.api.v1.Mount;
import io.dockline.api.v1.MountPropagation;
import io.dockline.api.v1.NamespaceMode;
import io.dockline.api.v1.NamespaceOption;
import io.dockline.api.v1.PodSandboxConfig;
import io.dockline.api.v1.UserNamespace;
import io.dockline.shim.spec.UserNamespaces;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;
import java.util.stream.Stream;

/** Edits the mounts of an OCI spec, with what Docker's API cannot express. Pure. */
final class MountEditor {
  private MountEditor() {}

  static void edit(ObjectNode spec, PodSandboxConfig pod, List<Mount> requested) {
    Map<Path, Mount> requestedByTarget = indexByTarget(requested);
    Optional<UserNamespace> userNamespace = UserNamespaces.find(pod);
    List<ObjectNode> otherMounts = new ArrayList<>();
    List<ObjectNode> podMounts = new ArrayList<>();
    for (ObjectNode mount : listMounts(spec)) {
      Path target = getTarget(mount);
      Mount request = requestedByTarget.get(target);
      if (request != null) {
        applyRequest(mount, request);
      } else {
        userNamespace.ifPresent(owner -> adaptToUserNamespace(mount, owner, pod));
      }
      (isAtOrBelowAny(target, requestedByTarget.keySet()) ? podMounts : otherMounts).add(mount);
    }
    // Docker orders mounts by depth, so an image's VOLUME could hide a pod's mount that reaches the
    // same directory through a symbolic link.
    spec.putArray("mounts").addAll(otherMounts).addAll(podMounts);
  }

  /** The last mount at a path overrides the others. */
  static Map<Path, Mount> indexByTarget(List<Mount> mounts) {
    Map<Path, Mount> byTarget = new HashMap<>();
    mounts.forEach(mount -> byTarget.put(Path.of(mount.getContainerPath()).normalize(), mount));
    return byTarget;
  }

  static List<ObjectNode> listMounts(ObjectNode spec) {
    return spec.path("mounts").valueStream().map(ObjectNode.class::cast).toList();
  }

  /** An image's VOLUME may be a relative path. */
  static Path getTarget(ObjectNode mount) {
    return Path.of("/", mount.path("destination").asText()).normalize();
  }

  private static boolean isAtOrBelowAny(Path target, Set<Path> ancestors) {
    return Stream.iterate(target, Objects::nonNull, Path::getParent).anyMatch(ancestors::contains);
  }

  private static void applyRequest(ObjectNode mount, Mount request) {
    ArrayNode options = mount.withArrayProperty("options");
    // Docker forces rslave on a source above or below its root directory.
    if (request.getPropagation() == MountPropagation.PROPAGATION_PRIVATE) {
      options.removeIf(option -> option.asText().matches("r?(slave|private)")).add("rprivate");
    }
    request.getMountOptionsList().forEach(options::add);
    // UserNamespaceMounts maps an image volume, since the runtime cannot map an overlay.
    if (request.getUidMappingsCount() > 0 && request.getImage().getImage().isEmpty()) {
      SpecEditor.setIdMappings(mount, request.getUidMappingsList(), request.getGidMappingsList());
    }
  }

  private static void adaptToUserNamespace(
      ObjectNode mount, UserNamespace owner, PodSandboxConfig pod) {
    NamespaceOption modes = pod.getLinux().getSecurityContext().getNamespaceOptions();
    String type = mount.path("type").asText();
    if (type.equals("sysfs") && modes.getNetwork() == NamespaceMode.NODE) {
      // Only the owner of a network namespace may mount its sysfs.
      ArrayNode options = mount.put("type", "bind").put("source", "/sys").putArray("options");
      List.of("rbind", "rro", "nosuid", "nodev", "noexec").forEach(options::add);
    } else if (type.equals("bind") && isPodFileOrVolume(mount)) {
      SpecEditor.setIdMappings(mount, owner.getUidsList(), owner.getGidsList());
    }
  }

  /** Other binds, such as those of CDI devices, keep the host's owners. */
  private static boolean isPodFileOrVolume(ObjectNode mount) {
    return mount.path("source").asText().endsWith("/_data")
        || getTarget(mount).toString().matches("/etc/(resolv\\.conf|hosts|hostname)");
  }
}
