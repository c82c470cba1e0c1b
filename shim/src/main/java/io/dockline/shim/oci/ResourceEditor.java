package io.dockline.shim.oci;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ArrayNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.dockline.api.v1.ContainerConfig;
import io.dockline.api.v1.HugepageLimit;
import io.dockline.api.v1.LinuxContainerResources;
import io.dockline.cgroups.CgroupSetting;
import io.dockline.cgroups.Cgroups;
import io.dockline.shim.linux.SystemdManager;
import io.dockline.shim.spec.CgroupSettings;
import io.dockline.shim.spec.ResourceTranslator;
import io.dockline.shim.spec.SystemdProperties;
import io.dockline.shim.util.CriException;
import java.io.IOException;
import java.math.BigInteger;
import java.util.List;
import java.util.Map;
import java.util.OptionalInt;
import java.util.OptionalLong;
import java.util.TreeMap;

/** Adds the limits that Docker's API cannot express to an OCI spec. It keeps every other field. */
public final class ResourceEditor {
  private static final String FIELD = "config.linux.resources.";
  private static final String CGROUP_MOUNT = "/sys/fs/cgroup";

  private ResourceEditor() {}

  /**
   * Edits {@code spec} for a container's effective {@code resources}. {@code systemd} is whether
   * Docker has that cgroup driver; the first such call reads systemd's version.
   */
  public static void edit(
      ObjectNode spec, LinuxContainerResources resources, Cgroups cgroups, boolean systemd) {
    edit(spec, resources, cgroups, systemd ? findSystemdVersion(cgroups) : OptionalInt.empty());
  }

  /**
   * Returns the annotations that {@link #edit} adds with the systemd driver, for a container
   * without the wrapper. Docker passes them on to the OCI spec.
   */
  public static Map<String, String> buildSystemdAnnotations(
      ContainerConfig config, List<CgroupSetting> settings, Cgroups cgroups) {
    boolean canNestCgroups =
        config.getLinux().getSecurityContext().getPrivileged()
            || config.getMountsList().stream()
                .anyMatch(
                    mount ->
                        mount.getContainerPath().startsWith(CGROUP_MOUNT) && !mount.getReadonly());
    return toAnnotations(settings, findSystemdVersion(cgroups), canNestCgroups);
  }

  /** The pure edit. {@code systemdVersion} is empty unless systemd manages a cgroup v2 scope. */
  static void edit(
      ObjectNode spec,
      LinuxContainerResources resources,
      Cgroups cgroups,
      OptionalInt systemdVersion) {
    List<CgroupSetting> settings = CgroupSettings.of(FIELD, resources, cgroups);
    ObjectNode limits = spec.withObjectProperty("linux").withObjectProperty("resources");
    // Docker has raised the limit to its minimum. It omits a limit that the kernel lacks.
    if (ResourceTranslator.isBelowDockerMinimum(resources)
        && limits.path("memory") instanceof ObjectNode memory
        && memory.has("limit")) {
      memory.put("limit", resources.getMemoryLimitInBytes());
      if (memory.path("swap").asLong() > 0) {
        memory.put("swap", resources.getMemorySwapLimitInBytes());
      }
    }
    for (HugepageLimit limit : resources.getHugepageLimitsList()) {
      if (cgroups.hasHugePageSize(limit.getPageSize())) {
        addHugePageLimit(limits, limit, cgroups);
      }
    }
    for (CgroupSetting setting : settings) {
      if (resources.containsUnified(setting.file())) {
        limits.withObjectProperty("unified").put(setting.file(), normalizeValue(setting));
      }
    }
    toAnnotations(settings, systemdVersion, hasWritableCgroupMount(spec))
        .forEach((key, value) -> spec.withObjectProperty("annotations").put(key, value));
  }

  private static Map<String, String> toAnnotations(
      List<CgroupSetting> settings, OptionalInt systemdVersion, boolean canNestCgroups) {
    Map<String, String> annotations = new TreeMap<>();
    if (systemdVersion.isPresent()) {
      annotations.putAll(SystemdProperties.toAnnotations(settings));
      annotations.putAll(
          SystemdProperties.toOomAnnotations(settings, systemdVersion.getAsInt(), canNestCgroups));
    }
    return annotations;
  }

  /** Empty on cgroup v1, where systemd has no property for these limits. */
  private static OptionalInt findSystemdVersion(Cgroups cgroups) {
    try {
      return cgroups.getLayout() == Cgroups.Layout.V2
          ? OptionalInt.of(SystemdManager.HOST.getVersion())
          : OptionalInt.empty();
    } catch (IOException e) {
      throw CriException.fromIoException("read systemd's version", e);
    }
  }

  /**
   * On v2 the limit is a {@code unified} key. {@code runc update} forgets those, whereas it writes
   * the spec's {@code hugepageLimits} again, over a newer value. See
   * https://github.com/opencontainers/runc/blob/v1.4.1/update.go.
   */
  private static void addHugePageLimit(ObjectNode limits, HugepageLimit limit, Cgroups cgroups) {
    List<CgroupSetting> settings =
        CgroupSetting.ofHugetlb(cgroups, limit.getPageSize(), limit.getLimit());
    if (settings.isEmpty()) {
      return;
    }
    CgroupSetting setting = settings.getFirst();
    if (cgroups.getLayout() == Cgroups.Layout.V2) {
      limits.withObjectProperty("unified").put(setting.file(), setting.value());
    } else if (setting.file().endsWith(".limit_in_bytes")) {
      // On a hybrid host, an OCI runtime cannot reach a controller in the v2 hierarchy.
      ArrayNode entries = limits.withArrayProperty("hugepageLimits");
      entries.removeIf(entry -> entry.path("pageSize").asText().equals(limit.getPageSize()));
      entries
          .addObject()
          .put("pageSize", limit.getPageSize())
          .put("limit", new BigInteger(setting.value()));
    }
  }

  /** The kernel accepts a suffix such as {@code 100M}, but runc's systemd driver does not. */
  private static String normalizeValue(CgroupSetting setting) {
    OptionalLong amount = CgroupSetting.parseAmount(setting.value());
    if (!setting.file().startsWith("memory.") || amount.isEmpty()) {
      return setting.value().strip();
    }
    return amount.getAsLong() < 0 ? "max" : Long.toString(amount.getAsLong());
  }

  private static boolean hasWritableCgroupMount(ObjectNode spec) {
    for (JsonNode mount : spec.path("mounts")) {
      if (mount.path("destination").asText().startsWith(CGROUP_MOUNT)
          && mount.path("options").valueStream().noneMatch(item -> item.asText().equals("ro"))) {
        return true;
      }
    }
    return false;
  }
}
