package io.dockline.shim.doctor;

import java.io.IOException;
import java.util.Optional;

/** Compares the sandbox image with kubeadm's, the only one that kubeadm pulls for the node. */
final class KubeadmImageCheck {
  private KubeadmImageCheck() {}

  /** Returns empty if the images are equal, or if the node has no kubeadm. */
  static Optional<Finding> run(String sandboxImage) throws IOException {
    return KubeletFinder.readKubeadmSettings()
        .flatMap(KubeletSettings::findSandboxImage)
        .or(() -> findDefaultTag().map(tag -> sandboxImage.replaceFirst("(:[^/]*)?$", tag)))
        .filter(expected -> !expected.equals(sandboxImage) && !sandboxImage.contains("@"))
        .map(
            expected ->
                Finding.warning(
                    "kubeadm uses the sandbox image %s, and dockline uses %s, which kubeadm does not pull"
                        .formatted(expected, sandboxImage),
                    "start dockline with --pod-infra-container-image=" + expected));
  }

  /** Returns the tag with its colon. The repository may be overridden in the cluster's config. */
  private static Optional<String> findDefaultTag() {
    // Without a version, kubeadm would request the latest one from the internet.
    return Commands.readOutput("kubeadm", "version", "--output=short")
        .map(version -> "--kubernetes-version=" + version.strip())
        .flatMap(flag -> Commands.readOutput("kubeadm", "config", "images", "list", flag))
        .flatMap(images -> images.lines().filter(image -> image.contains("/pause:")).findFirst())
        .map(image -> image.substring(image.lastIndexOf(':')).strip());
  }
}
