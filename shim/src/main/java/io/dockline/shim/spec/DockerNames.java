package io.dockline.shim.spec;

import io.dockline.api.v1.ContainerMetadata;
import io.dockline.api.v1.PodSandboxMetadata;

/** Docker names in dockershim's form, which log shippers and monitors parse. */
public final class DockerNames {
  public static final String PREFIX = "k8s_";

  /** The container name component of a pause container's name. */
  static final String SANDBOX = "POD";

  private DockerNames() {}

  public static String formatSandboxName(PodSandboxMetadata pod) {
    return formatName(SANDBOX, pod, pod.getAttempt());
  }

  public static String formatContainerName(PodSandboxMetadata pod, ContainerMetadata container) {
    return formatName(container.getName(), pod, container.getAttempt());
  }

  /** Returns {@code namespace/name}, for messages. */
  public static String formatPodName(PodSandboxMetadata pod) {
    return pod.getNamespace() + "/" + pod.getName();
  }

  private static String formatName(String container, PodSandboxMetadata pod, int attempt) {
    return PREFIX
        + String.join(
            "_",
            container,
            pod.getName(),
            pod.getNamespace(),
            pod.getUid(),
            Integer.toUnsignedString(attempt));
  }
}
