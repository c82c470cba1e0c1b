package io.dockline.shim.adoption;

import io.dockline.api.v1.ContainerMetadata;
import io.dockline.api.v1.PodSandboxMetadata;
import io.dockline.shim.docker.ContainerInspectResponse;
import io.dockline.shim.persistence.IdentityLabel;
import java.util.HashMap;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * The CRI metadata that cri-dockerd encodes in a container's Docker name and labels.
 *
 * @param pod for an app container its attempt is 0, because the Docker name omits that value
 */
record DockershimIdentity(
    PodSandboxMetadata pod, ContainerMetadata container, Map<String, String> dockerLabels) {
  /** cri-dockerd appends the optional random suffix after a name conflict. */
  private static final Pattern NAME_PATTERN =
      Pattern.compile(
          "k8s_(?<container>[^_]+)_(?<pod>[^_]+)_(?<namespace>[^_]*)_(?<uid>[^_]*)"
              + "_(?<attempt>\\d{1,9})(?:_\\p{XDigit}{8})?");

  private static final String TYPE_LABEL = "io.kubernetes.docker.type";
  private static final String SANDBOX_ID_LABEL = "io.kubernetes.sandbox.id";
  private static final String LOG_PATH_LABEL = "io.kubernetes.container.logpath";
  private static final String CONTAINER_NAME_LABEL = "io.kubernetes.container.name";
  private static final String POD_UID_LABEL = "io.kubernetes.pod.uid";
  private static final String ANNOTATION_PREFIX = "annotation.";
  private static final Set<String> INTERNAL_LABELS =
      Set.of(TYPE_LABEL, SANDBOX_ID_LABEL, LOG_PATH_LABEL, IdentityLabel.KEY);

  /** Returns empty unless the labels match the name, since an image can set these labels too. */
  static Optional<DockershimIdentity> of(ContainerInspectResponse inspectResult) {
    Matcher name = NAME_PATTERN.matcher(inspectResult.getPlainName());
    if (!name.matches()) {
      return Optional.empty();
    }
    int attempt = Integer.parseInt(name.group("attempt"));
    boolean sandbox = name.group("container").equals("POD");
    DockershimIdentity identity =
        new DockershimIdentity(
            PodSandboxMetadata.newBuilder()
                .setName(name.group("pod"))
                .setNamespace(name.group("namespace"))
                .setUid(name.group("uid"))
                .setAttempt(sandbox ? attempt : 0)
                .build(),
            ContainerMetadata.newBuilder()
                .setName(name.group("container"))
                .setAttempt(attempt)
                .build(),
            inspectResult.config().labels());
    return Optional.of(identity).filter(DockershimIdentity::labelsMatchName);
  }

  private boolean labelsMatchName() {
    return dockerLabels
            .getOrDefault(TYPE_LABEL, "")
            .equals(isSandbox() ? "podsandbox" : "container")
        && dockerLabels.getOrDefault(POD_UID_LABEL, pod.getUid()).equals(pod.getUid())
        && dockerLabels
            .getOrDefault(CONTAINER_NAME_LABEL, container.getName())
            .equals(container.getName())
        && (isSandbox() || getSandboxId().matches("[0-9a-f]{64}"));
  }

  boolean isSandbox() {
    return container.getName().equals("POD");
  }

  String getSandboxId() {
    return dockerLabels.getOrDefault(SANDBOX_ID_LABEL, "");
  }

  /** Returns "" unless the label is an absolute path, as when {@code log_directory} was unset. */
  String getLogPath() {
    String path = dockerLabels.getOrDefault(LOG_PATH_LABEL, "");
    return path.startsWith("/") && !path.contains("\0") ? path : "";
  }

  Map<String, String> getCriLabels() {
    Map<String, String> labels = new HashMap<>(dockerLabels);
    labels
        .keySet()
        .removeIf(key -> INTERNAL_LABELS.contains(key) || key.startsWith(ANNOTATION_PREFIX));
    if (isSandbox()) {
      labels.remove(CONTAINER_NAME_LABEL);
    }
    return labels;
  }

  Map<String, String> getAnnotations() {
    Map<String, String> annotations = new HashMap<>();
    dockerLabels.forEach(
        (key, value) -> {
          if (key.startsWith(ANNOTATION_PREFIX)) {
            annotations.put(key.substring(ANNOTATION_PREFIX.length()), value);
          }
        });
    return annotations;
  }
}
