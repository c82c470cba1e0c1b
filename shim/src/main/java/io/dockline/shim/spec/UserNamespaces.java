package io.dockline.shim.spec;

import static io.dockline.shim.util.CriException.invalidArgument;

import io.dockline.api.v1.IDMapping;
import io.dockline.api.v1.NamespaceMode;
import io.dockline.api.v1.NamespaceOption;
import io.dockline.api.v1.PodSandboxConfig;
import io.dockline.api.v1.UserNamespace;
import java.util.List;
import java.util.Optional;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** Reads and validates the user namespace of a request. */
public final class UserNamespaces {
  static final String FIELD = SecurityContextTranslator.FIELD + "namespace_options.userns_options";

  /** The kernel reserves the ID 2^32 - 1. */
  private static final long MAX_ID_COUNT = (1L << 32) - 1;

  private UserNamespaces() {}

  /** Returns the pod's own user namespace; empty if it uses the host's. */
  public static Optional<UserNamespace> find(PodSandboxConfig config) {
    return find(config.getLinux().getSecurityContext().getNamespaceOptions());
  }

  public static Optional<UserNamespace> find(NamespaceOption options) {
    return options.hasUsernsOptions() && options.getUsernsOptions().getMode() == NamespaceMode.POD
        ? Optional.of(options.getUsernsOptions())
        : Optional.empty();
  }

  /** Returns the line of {@code /proc/PID/uid_map} or {@code gid_map} for {@code mapping}. */
  public static String formatMapping(IDMapping mapping) {
    return Stream.of(mapping.getContainerId(), mapping.getHostId(), mapping.getLength())
        .map(Integer::toUnsignedString)
        .collect(Collectors.joining(" ", "", "\n"));
  }

  static void validate(NamespaceOption options) {
    UserNamespace requested = options.getUsernsOptions();
    if (find(options).isPresent()) {
      checkPodMappings(FIELD + ".uids", requested.getUidsList());
      checkPodMappings(FIELD + ".gids", requested.getGidsList());
    } else if (options.hasUsernsOptions() && requested.getMode() != NamespaceMode.NODE) {
      throw invalidArgument(
          FIELD + ".mode", "is " + requested.getMode() + ", expected POD or NODE");
    } else if (requested.getUidsCount() + requested.getGidsCount() > 0) {
      throw invalidArgument(FIELD, "mode NODE cannot have ID mappings");
    }
  }

  /** Kubelet sends one range that starts at ID 0, which is also all that containerd accepts. */
  private static void checkPodMappings(String field, List<IDMapping> mappings) {
    if (mappings.size() != 1) {
      throw invalidArgument(field, "has " + mappings.size() + " mappings, expected 1");
    }
    IDMapping mapping = mappings.getFirst();
    long length = Integer.toUnsignedLong(mapping.getLength());
    if (mapping.getContainerId() != 0
        || length == 0
        || Integer.toUnsignedLong(mapping.getHostId()) + length > MAX_ID_COUNT) {
      throw invalidArgument(
          field,
          "container_id, host_id and length are %s; expected container_id 0 and a non-empty range of valid host IDs"
              .formatted(formatMapping(mapping).strip()));
    }
  }
}
