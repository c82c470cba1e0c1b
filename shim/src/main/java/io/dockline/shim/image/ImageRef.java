package io.dockline.shim.image;

import java.util.regex.Pattern;

/**
 * A reference to an image: a name, an ID or an ID prefix.
 *
 * @param key the full ID or fully qualified name, for lookups in {@link ImageTable}
 * @param query the reference to send to Docker, which resolves text such as {@code cafe} as a name
 *     and then as an ID prefix
 */
record ImageRef(String key, String query) {
  private static final String ID_ALGORITHM = "sha256:";
  private static final Pattern ID_OR_PREFIX = Pattern.compile("(?:sha256:)?[a-f0-9]{1,64}");

  static ImageRef parse(String field, String text) {
    boolean maybeId = ID_OR_PREFIX.matcher(text).matches();
    if (maybeId && addAlgorithm(text).length() == ID_ALGORITHM.length() + 64) {
      return of(addAlgorithm(text));
    }
    String name = ImageName.parseOrThrow(field, text).toString();
    return new ImageRef(name, maybeId ? text : name);
  }

  /** {@code key} must be a full ID or a fully qualified name. */
  static ImageRef of(String key) {
    return new ImageRef(key, key);
  }

  boolean isId() {
    return key.indexOf('/') < 0;
  }

  boolean matches(CachedImage image) {
    return image.repoTags().contains(key)
        || image.repoDigests().contains(key)
        || image.id().startsWith(addAlgorithm(query));
  }

  private static String addAlgorithm(String text) {
    return text.startsWith(ID_ALGORITHM) ? text : ID_ALGORITHM + text;
  }
}
