package io.dockline.shim.image;

import io.dockline.shim.image.CachedImage.Origin;
import java.util.List;

/** Decides which images are reported as {@code pinned}, which kubelet's image GC never removes. */
record PinPolicy(ImageRef sandboxImage, List<ImagePattern> patterns) {

  boolean isPinned(CachedImage image) {
    return mayBeOnlyCopy(image)
        || sandboxImage.matches(image)
        || patterns.stream().anyMatch(pattern -> pattern.matches(image));
  }

  /** An untagged local image is a superseded build, so it stays collectable. */
  private static boolean mayBeOnlyCopy(CachedImage image) {
    return !image.repoTags().isEmpty() && image.origin() != Origin.REGISTRY;
  }
}
