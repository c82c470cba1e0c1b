package io.dockline.shim.image;

import io.dockline.api.v1.Image;
import io.dockline.api.v1.Int64Value;
import io.dockline.shim.docker.ImageApi.Config;
import io.dockline.shim.docker.ImageApi.Description;
import java.util.List;
import java.util.function.Predicate;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * An image in the {@link ImageCache}. Tags and digests are fully qualified and sorted.
 *
 * @param parentId the classic builder's parent image, or ""
 * @param config null while it is unknown, which never means that the image has no user
 */
record CachedImage(
    String id,
    List<String> repoTags,
    List<String> repoDigests,
    long size,
    String parentId,
    @Nullable Config config,
    Origin origin) {
  private static final Pattern UID = Pattern.compile("[+-]?\\d{1,18}");

  /** Whether a registry has a copy of the image. */
  enum Origin {
    /** It was pulled or pushed. */
    REGISTRY,
    /** It was built, loaded, imported or committed. */
    LOCAL,
    UNKNOWN
  }

  static CachedImage of(Description image, @Nullable Config config, Origin origin) {
    return new CachedImage(
        image.id(),
        normalizeNames(image, name -> !name.isDigest()),
        normalizeNames(image, ImageName::isDigest),
        image.size(),
        image.parent(),
        config,
        origin);
  }

  /**
   * The containerd store puts digests among the tags, and the bare ID among the digests of an
   * incomplete image. Older engines list {@code <none>}.
   */
  private static List<String> normalizeNames(Description image, Predicate<ImageName> filter) {
    return Stream.concat(image.repoTags().stream(), image.repoDigests().stream())
        .filter(name -> !name.equals(image.id()))
        .flatMap(name -> ImageName.parse(name).stream())
        .filter(filter)
        .map(ImageName::toString)
        .distinct()
        .sorted()
        .toList();
  }

  List<String> getNames() {
    return Stream.concat(repoTags.stream(), repoDigests.stream()).toList();
  }

  CachedImage filterNames(Predicate<String> filter) {
    return new CachedImage(
        id,
        repoTags.stream().filter(filter).toList(),
        repoDigests.stream().filter(filter).toList(),
        size,
        parentId,
        config,
        origin);
  }

  Config getConfigOrThrow() {
    if (config == null) {
      throw new IllegalStateException("the config of image " + id + " has not been read");
    }
    return config;
  }

  ImageInfo toInfo() {
    return new ImageInfo(
        id, repoTags, repoDigests, getConfigOrThrow().user(), getConfigOrThrow().stopSignal());
  }

  Image toCri(boolean pinned) {
    Image.Builder image =
        Image.newBuilder()
            .setId(id)
            .addAllRepoTags(repoTags)
            .addAllRepoDigests(repoDigests)
            // Kubelet rejects a size of zero, which an image without layers has.
            .setSize(Math.max(size, 1))
            .setPinned(pinned);
    if (config != null) {
      String user = config.user().split(":", 2)[0];
      if (UID.matcher(user).matches()) {
        image.setUid(Int64Value.newBuilder().setValue(Long.parseLong(user)));
      } else {
        image.setUsername(user);
      }
    }
    return image.build();
  }
}
