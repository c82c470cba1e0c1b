package io.dockline.shim.image;

import io.dockline.shim.util.Text;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/**
 * A pattern of {@code --pinned-images}: an image name or full ID, in which {@code *} matches any
 * text. Without a tag or digest it matches every image of the repository. Immutable.
 */
public final class ImagePattern {
  private static final Pattern SYNTAX = Pattern.compile("[\\w.:@/*\\[\\]-]+");

  private final String text;
  private final Pattern regex;

  private ImagePattern(String text) {
    this.text = text;
    regex =
        Pattern.compile(
            Stream.of(text.split("\\*+", -1))
                .map(Pattern::quote)
                .collect(Collectors.joining(".*")));
  }

  /** Throws {@link IllegalArgumentException} if {@code text} cannot match any image. */
  public static ImagePattern parse(String text) {
    if (text.contains("*") ? !SYNTAX.matcher(text).matches() : ImageName.parse(text).isEmpty()) {
      throw new IllegalArgumentException(
          Text.quote(text) + " must be an image name or ID, in which * matches any text");
    }
    // A digest overrides a tag, so the image does not have the tag of NAME:TAG@DIGEST.
    return new ImagePattern(
        text.replaceFirst("^index\\.docker\\.io/", "docker.io/").replaceFirst(":[^/@]*@", "@"));
  }

  boolean matches(CachedImage image) {
    return image.id().equals(text)
        || image.id().equals("sha256:" + text)
        || image.getNames().stream()
            .flatMap(name -> ImageName.parse(name).stream())
            .flatMap(this::getCandidates)
            .anyMatch(regex.asMatchPredicate());
  }

  /** Returns the spellings of {@code name}, with and without its tag or digest. */
  private Stream<String> getCandidates(ImageName name) {
    // A pattern such as *db* must not match the hex digits of a digest.
    Stream<String> names =
        name.isDigest() && !text.contains("@")
            ? Stream.of(name.getRepository())
            : Stream.of(name.getRepository(), name.toString());
    return names.flatMap(
        qualified ->
            Stream.of(
                qualified,
                qualified.replaceFirst("^docker\\.io/", ""),
                qualified.replaceFirst("^docker\\.io/library/", ""),
                qualified.replaceFirst("^docker\\.io/library/", "docker.io/")));
  }
}
