package io.dockline.shim.spec;

import static io.dockline.shim.util.CriException.invalidArgument;

import io.dockline.api.v1.LinuxContainerSecurityContext;
import io.dockline.api.v1.SELinuxOption;
import io.dockline.api.v1.SecurityProfile;
import io.dockline.api.v1.SecurityProfile.ProfileType;
import io.dockline.shim.docker.ContainerSpec;
import io.dockline.shim.util.CriException;
import io.dockline.shim.util.Text;
import java.io.IOException;
import java.util.List;
import java.util.Set;
import java.util.regex.Pattern;

/** Translates a security context. A setting that the host cannot enforce is rejected. */
final class SecurityContextTranslator {
  static final String FIELD = "config.linux.security_context.";

  private static final String LOCALHOST_PREFIX = "localhost/";
  private static final Pattern SELINUX_NAME = Pattern.compile("[\\w.-]*");
  private static final String SENSITIVITY = "s\\d+(:c\\d+([.,]c\\d+){0,1023})?";
  private static final Pattern SELINUX_LEVEL =
      Pattern.compile("(" + SENSITIVITY + "(-" + SENSITIVITY + ")?)?");

  /** SELinux types that request no confinement, so an unlabeled container satisfies them. */
  private static final Set<String> EXEMPT_TYPES = Set.of("spc_t", "unconfined_t");

  private SecurityContextTranslator() {}

  static void apply(
      LinuxContainerSecurityContext requested, HostInfo host, ContainerSpec.HostConfig hostConfig) {
    hostConfig.privileged = requested.getPrivileged();
    hostConfig.readonlyRootfs = requested.getReadonlyRootfs();
    // An explicit false overrides dockerd's no-new-privileges option.
    hostConfig.securityOpt.add("no-new-privileges=" + requested.getNoNewPrivs());
    Capabilities.apply(requested.getCapabilities(), host, hostConfig);
    if (!hostConfig.privileged) {
      // Kubelet sends empty lists for procMount=Unmasked.
      hostConfig.maskedPaths = validatePaths("masked_paths", requested.getMaskedPathsList());
      hostConfig.readonlyPaths = validatePaths("readonly_paths", requested.getReadonlyPathsList());
    }
    applySeccomp(requested, host, hostConfig);
    applyAppArmor(requested, host, hostConfig);
    applySelinux(requested.getSelinuxOptions(), host, hostConfig);
  }

  private static List<String> validatePaths(String field, List<String> paths) {
    RequestValidator.checkCount(FIELD + field, paths);
    paths.forEach(path -> RequestValidator.parseAbsolutePath(FIELD + field, path));
    return paths;
  }

  private static void applySeccomp(
      LinuxContainerSecurityContext requested, HostInfo host, ContainerSpec.HostConfig hostConfig) {
    String field = FIELD + (requested.hasSeccomp() ? "seccomp" : "seccomp_profile_path");
    SecurityProfile profile =
        requested.hasSeccomp()
            ? requested.getSeccomp()
            : parseProfile(field, requested.getSeccompProfilePath());
    ProfileType type = getProfileType(field, profile);
    // Kubernetes defines a privileged container as free of seccomp.
    if (type == ProfileType.Unconfined || hostConfig.privileged) {
      hostConfig.securityOpt.add("seccomp=unconfined");
    } else if (!host.getEngineInfo().hasSecurityOption("seccomp")) {
      throw invalidArgument(
          field, "profile type " + type + " needs seccomp, which Docker lacks on this host");
    } else if (type == ProfileType.Localhost) {
      try {
        hostConfig.securityOpt.add(
            "seccomp="
                + host.readSeccompProfile(
                    RequestValidator.parseAbsolutePath(field, getLocalhostName(profile))));
      } catch (IOException e) {
        throw toInvalidArgument(field, e);
      }
    } else if (host.getEngineInfo().hasSecurityOption("seccomp,profile=unconfined")) {
      hostConfig.securityOpt.add("seccomp=builtin");
    }
  }

  private static void applyAppArmor(
      LinuxContainerSecurityContext requested, HostInfo host, ContainerSpec.HostConfig hostConfig) {
    if (!requested.hasApparmor() && requested.getApparmorProfile().isEmpty()) {
      return;
    }
    String field = FIELD + (requested.hasApparmor() ? "apparmor" : "apparmor_profile");
    SecurityProfile profile =
        requested.hasApparmor()
            ? requested.getApparmor()
            : parseProfile(field, requested.getApparmorProfile());
    ProfileType type = getProfileType(field, profile);
    if (type == ProfileType.Unconfined) {
      hostConfig.securityOpt.add("apparmor=unconfined");
    } else if (!host.getEngineInfo().hasSecurityOption("apparmor")) {
      throw invalidArgument(
          field, "profile type " + type + " needs AppArmor, which Docker lacks on this host");
    } else if (type == ProfileType.Localhost) {
      String name = getLocalhostName(profile);
      try {
        if (!host.hasAppArmorProfile(name)) {
          throw invalidArgument(field, "the profile " + Text.quote(name) + " is not loaded");
        }
      } catch (IOException e) {
        throw toInvalidArgument(field, e);
      }
      hostConfig.securityOpt.add("apparmor=" + name);
    }
  }

  private static void applySelinux(
      SELinuxOption requested, HostInfo host, ContainerSpec.HostConfig hostConfig) {
    String field = FIELD + "selinux_options";
    if (host.getEngineInfo().hasSecurityOption("selinux")) {
      addSelinuxLabel("user", requested.getUser(), SELINUX_NAME, hostConfig);
      addSelinuxLabel("role", requested.getRole(), SELINUX_NAME, hostConfig);
      addSelinuxLabel("type", requested.getType(), SELINUX_NAME, hostConfig);
      addSelinuxLabel("level", requested.getLevel(), SELINUX_LEVEL, hostConfig);
    } else if (requested.getSerializedSize() > 0
        && !EXEMPT_TYPES.contains(requested.getType())
        && host.isSelinuxEnforcing()) {
      throw invalidArgument(
          field,
          "the kernel enforces SELinux, but Docker does not label containers;"
              + " set \"selinux-enabled\": true in daemon.json");
    }
  }

  private static void addSelinuxLabel(
      String component, String value, Pattern pattern, ContainerSpec.HostConfig hostConfig) {
    if (!pattern.matcher(value).matches()) {
      throw invalidArgument(
          FIELD + "selinux_options." + component, Text.quote(value) + " is malformed");
    }
    if (!value.isEmpty()) {
      hostConfig.securityOpt.add("label=" + component + ":" + value);
    }
  }

  /** Parses the deprecated string form of a profile. */
  private static SecurityProfile parseProfile(String field, String text) {
    SecurityProfile.Builder profile = SecurityProfile.newBuilder();
    switch (text) {
      case "", "unconfined" -> profile.setProfileType(ProfileType.Unconfined);
      case "runtime/default", "docker/default" ->
          profile.setProfileType(ProfileType.RuntimeDefault);
      default -> {
        if (!text.startsWith(LOCALHOST_PREFIX)) {
          throw invalidArgument(
              field, Text.quote(text) + " must be unconfined, runtime/default or localhost/NAME");
        }
        profile.setProfileType(ProfileType.Localhost).setLocalhostRef(text);
      }
    }
    return profile.build();
  }

  private static ProfileType getProfileType(String field, SecurityProfile profile) {
    ProfileType type =
        RequestValidator.checkEnumValue(field + ".profile_type", profile.getProfileType());
    if ((type == ProfileType.Localhost) == getLocalhostName(profile).isEmpty()) {
      throw invalidArgument(
          field,
          "localhost_ref is %s with profile_type %s; it must be set for Localhost only"
              .formatted(Text.quote(profile.getLocalhostRef()), type));
    }
    return type;
  }

  private static String getLocalhostName(SecurityProfile profile) {
    String name = profile.getLocalhostRef();
    return name.startsWith(LOCALHOST_PREFIX) ? name.substring(LOCALHOST_PREFIX.length()) : name;
  }

  /** Rejects {@code field} because the host file that it names cannot be used. */
  static CriException toInvalidArgument(String field, IOException cause) {
    return new CriException(
        CriException.Code.INVALID_ARGUMENT,
        CriException.fromIoException(field, cause).getMessage(),
        cause);
  }
}
