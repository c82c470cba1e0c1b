package io.dockline.shim.spec;

import static io.dockline.shim.util.CriException.invalidArgument;

import io.dockline.api.v1.NamespaceMode;
import io.dockline.api.v1.NamespaceOption;
import io.dockline.api.v1.PodSandboxConfig;
import io.dockline.shim.util.Text;
import java.nio.file.Path;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.TreeMap;
import java.util.regex.Pattern;

/** A pod's sysctls. Per-interface ones are set after CNI ADD, and the others before it. */
public final class Sysctls {
  private static final String FIELD = "config.linux.sysctls";
  private static final String DOMAIN_NAME = "kernel.domainname";
  private static final Pattern NAME = Pattern.compile("[\\w@-]++(?:[./][\\w@-]++){1,16}");
  private static final Pattern IPC_SYSCTL =
      Pattern.compile("kernel\\.(shm|msg|sem)\\w*|fs\\.mqueue\\..*");
  private static final Pattern INTERFACE_SYSCTL =
      Pattern.compile("net\\.\\w+\\.(conf|neigh)\\.(?!all\\.|default\\.).*");

  private Sysctls() {}

  /** Rejects a sysctl that is malformed, or would change the host instead of the pod. */
  static void validateSysctls(PodSandboxConfig config) {
    RequestValidator.checkCount(FIELD, config.getLinux().getSysctlsMap().keySet());
    config
        .getLinux()
        .getSysctlsMap()
        .forEach(
            (key, value) -> {
              if (!NAME.matcher(key).matches()
                  || value.chars().anyMatch(c -> c < ' ' && c != '\t')) {
                throw invalidArgument(FIELD, Text.quote(key) + " has a malformed name or value");
              }
              if (!isNamespaced(toDottedName(key), config)) {
                throw invalidArgument(
                    FIELD,
                    Text.quote(key) + " is not namespaced, or the pod uses the host's namespace");
              }
            });
  }

  private static boolean isNamespaced(String name, PodSandboxConfig config) {
    NamespaceOption modes = config.getLinux().getSecurityContext().getNamespaceOptions();
    if (name.equals(DOMAIN_NAME)) {
      return !SandboxTranslator.usesHostUts(config);
    }
    return name.startsWith("net.")
        ? modes.getNetwork() != NamespaceMode.NODE
        : IPC_SYSCTL.matcher(name).matches() && modes.getIpc() != NamespaceMode.NODE;
  }

  /** Without the wrapper, each container has its own UTS namespace, and so needs these. */
  static Map<String, String> getUtsSysctls(PodSandboxConfig config) {
    String domainName = getNormalizedSysctls(config).get(DOMAIN_NAME);
    return domainName == null ? Map.of() : Map.of(DOMAIN_NAME, domainName);
  }

  /** Adds the sysctl that enables IPv6, without overriding one that the pod sets. */
  static void enableIpv6(Map<String, String> sysctls) {
    if (!sysctls.containsKey(getDisableIpv6Name("all"))) {
      // A write to "all" also sets "default", and the runtime writes sysctls in random order.
      boolean setsDefault = sysctls.containsKey(getDisableIpv6Name("default"));
      sysctls.put(getDisableIpv6Name(setsDefault ? "lo" : "all"), "0");
    }
  }

  static Map<String, String> getStartSysctls(PodSandboxConfig config) {
    Map<String, String> sysctls = getNormalizedSysctls(config);
    sysctls.keySet().removeIf(name -> INTERFACE_SYSCTL.matcher(name).matches());
    return sysctls;
  }

  /** Returns the values to write by file, in the new namespaces of a pinned sandbox. */
  public static Map<Path, String> getSandboxSysctlFiles(String sandboxId, PodSandboxConfig config) {
    Map<String, String> sysctls = new LinkedHashMap<>();
    if (!SandboxTranslator.usesHostUts(config)) {
      sysctls.put("kernel.hostname", SandboxTranslator.getHostname(sandboxId, config));
    }
    if (config.getLinux().getSecurityContext().getNamespaceOptions().getNetwork()
        != NamespaceMode.NODE) {
      // The defaults of both Docker and containerd. A user namespace does not map all these groups.
      sysctls.put("net.ipv4.ip_unprivileged_port_start", "0");
      if (UserNamespaces.find(config).isEmpty()) {
        sysctls.put("net.ipv4.ping_group_range", "0 2147483647");
      }
    }
    sysctls.putAll(getStartSysctls(config));
    Map<Path, String> files = new LinkedHashMap<>();
    sysctls.forEach((name, value) -> files.put(toFile(name), value));
    return files;
  }

  private static Path toFile(String dottedName) {
    return Path.of("/proc/sys", swapSeparators(dottedName));
  }

  /** Returns the values to write by file, in the pod's network namespace after CNI ADD. */
  public static Map<Path, String> getInterfaceSysctlFiles(PodSandboxConfig config) {
    Map<Path, String> files = new TreeMap<>();
    getNormalizedSysctls(config)
        .forEach(
            (name, value) -> {
              if (INTERFACE_SYSCTL.matcher(name).matches()) {
                files.put(toFile(name), value);
              }
            });
    return files;
  }

  private static Map<String, String> getNormalizedSysctls(PodSandboxConfig config) {
    Map<String, String> sysctls = new TreeMap<>();
    config
        .getLinux()
        .getSysctlsMap()
        .forEach((key, value) -> sysctls.put(toDottedName(key), value));
    return sysctls;
  }

  private static String getDisableIpv6Name(String interfaceName) {
    return "net.ipv6.conf." + interfaceName + ".disable_ipv6";
  }

  /** The first dot or slash is the separator; the other character belongs to a component. */
  private static String toDottedName(String name) {
    int slash = name.indexOf('/');
    int dot = name.indexOf('.');
    return slash >= 0 && (dot < 0 || slash < dot) ? swapSeparators(name) : name;
  }

  private static String swapSeparators(String name) {
    return name.replace('.', ' ').replace('/', '.').replace(' ', '/');
  }
}
