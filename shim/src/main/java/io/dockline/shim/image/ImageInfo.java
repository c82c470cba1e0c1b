package io.dockline.shim.image;

import java.util.Comparator;
import java.util.List;

/**
 * The image metadata that a container needs. Names are fully qualified, as in {@code
 * docker.io/library/busybox:1}; {@code user} and {@code stopSignal} are the unparsed values of the
 * image config.
 */
public record ImageInfo(
    String id, List<String> repoTags, List<String> repoDigests, String user, String stopSignal) {

  /** Returns the repo digest that best matches {@code name}, or the ID if there is none. */
  public String getRefFor(String name) {
    return ImageName.parse(name)
        .map(requested -> Comparator.comparingInt((String digest) -> rankDigest(requested, digest)))
        .flatMap(comparator -> repoDigests.stream().min(comparator))
        .orElse(repoDigests.isEmpty() ? id : repoDigests.getFirst());
  }

  private static int rankDigest(ImageName requested, String digest) {
    if (digest.equals(requested.toString())) {
      return 0;
    }
    return digest.startsWith(requested.getRepository() + "@") ? 1 : 2;
  }
}
