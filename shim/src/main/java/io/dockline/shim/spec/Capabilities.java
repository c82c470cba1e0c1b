package io.dockline.shim.spec;

import io.dockline.api.v1.Capability;
import io.dockline.shim.docker.ContainerSpec;
import java.util.List;
import java.util.Locale;

/**
 * Translates the capabilities that a container adds and drops. A name that the kernel does not have
 * is ignored, as under containerd: no process can hold it, and Docker would reject the container.
 */
public final class Capabilities {
  private static final String FIELD = SecurityContextTranslator.FIELD + "capabilities.";
  private static final String ALL = "ALL";
  private static final String PREFIX = "CAP_";

  /** Linux's capabilities, indexed by number. */
  private static final List<String> NAMES =
      List.of(
          """
          CHOWN DAC_OVERRIDE DAC_READ_SEARCH FOWNER FSETID KILL SETGID SETUID SETPCAP \
          LINUX_IMMUTABLE NET_BIND_SERVICE NET_BROADCAST NET_ADMIN NET_RAW IPC_LOCK IPC_OWNER \
          SYS_MODULE SYS_RAWIO SYS_CHROOT SYS_PTRACE SYS_PACCT SYS_ADMIN SYS_BOOT SYS_NICE \
          SYS_RESOURCE SYS_TIME SYS_TTY_CONFIG MKNOD LEASE AUDIT_WRITE AUDIT_CONTROL SETFCAP \
          MAC_OVERRIDE MAC_ADMIN SYSLOG WAKE_ALARM BLOCK_SUSPEND AUDIT_READ PERFMON BPF \
          CHECKPOINT_RESTORE\
          """
              .split(" "));

  private Capabilities() {}

  /** Returns the OCI names of the capabilities that {@code requested} makes ambient. */
  public static List<String> getAmbientNames(Capability requested) {
    List<String> names =
        toDockerNames("add_ambient_capabilities", requested.getAddAmbientCapabilitiesList(), NAMES);
    return names.contains(ALL) ? NAMES.stream().map(name -> PREFIX + name).toList() : names;
  }

  /**
   * Returns {@code requested} with its ambient capabilities among the added ones, as CRI requires.
   */
  static Capability addAmbientToAdded(Capability requested) {
    return requested.toBuilder().addAllAddCapabilities(getAmbientNames(requested)).build();
  }

  static void apply(Capability requested, HostInfo host, ContainerSpec.HostConfig hostConfig) {
    List<String> available = NAMES.stream().limit(host.getLastCapability() + 1L).toList();
    hostConfig.capDrop.addAll(
        toDockerNames("drop_capabilities", requested.getDropCapabilitiesList(), available));
    hostConfig.capAdd.addAll(
        toDockerNames("add_capabilities", requested.getAddCapabilitiesList(), available));
    // containerd drops a capability that is in both lists, and Docker would add it.
    hostConfig.capAdd.removeAll(hostConfig.capDrop);
  }

  private static List<String> toDockerNames(
      String field, List<String> names, List<String> available) {
    RequestValidator.checkCount(FIELD + field, names);
    return names.stream()
        .map(name -> name.toUpperCase(Locale.ROOT))
        .map(name -> name.startsWith(PREFIX) ? name.substring(PREFIX.length()) : name)
        .filter(name -> name.equals(ALL) || available.contains(name))
        .map(name -> name.equals(ALL) ? name : PREFIX + name)
        .distinct()
        .toList();
  }
}
