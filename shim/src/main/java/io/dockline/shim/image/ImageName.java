package io.dockline.shim.image;

import io.dockline.shim.util.CriException;
import io.dockline.shim.util.Text;
import java.util.Locale;
import java.util.Optional;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** A fully qualified image name. If the text has both a tag and a digest, the digest is kept. */
record ImageName(String registry, String path, String tagOrDigest) {
  static final String DOCKER_HUB = "docker.io";

  private static final int MAX_PATH_LENGTH = 255;
  private static final int MAX_LENGTH = 1024;
  private static final String DOMAIN_LABEL = "[a-zA-Z0-9]++(?:-++[a-zA-Z0-9]++)*+";
  private static final String PATH_SEGMENT = "[a-z0-9]++(?:(?:__|[._]|-++)[a-z0-9]++)*+";
  private static final Pattern REGISTRY =
      Pattern.compile(
          "(?:" + DOMAIN_LABEL + "(?:\\." + DOMAIN_LABEL + ")*+|\\[[a-fA-F0-9:]++])(?::\\d++)?");
  private static final Pattern PATH_AND_VERSION =
      Pattern.compile(
          ("(?<path>" + PATH_SEGMENT + "(?:/" + PATH_SEGMENT + ")*+)")
              + "(?::(?<tag>\\w[\\w.-]{0,127}))?"
              + "(?:@(?<digest>sha256:[a-f0-9]{64}|sha384:[a-f0-9]{96}|sha512:[a-f0-9]{128}))?");

  /** Returns empty if {@code text} is not an image name. */
  static Optional<ImageName> parse(String text) {
    if (text.length() > MAX_LENGTH) {
      return Optional.empty();
    }
    String firstSegment = text.substring(0, Math.max(text.indexOf('/'), 0));
    boolean qualified =
        firstSegment.contains(".")
            || firstSegment.contains(":")
            || firstSegment.equals("localhost")
            || !firstSegment.equals(firstSegment.toLowerCase(Locale.ROOT));
    Matcher matcher =
        PATH_AND_VERSION.matcher(qualified ? text.substring(firstSegment.length() + 1) : text);
    if (!matcher.matches() || (qualified && !REGISTRY.matcher(firstSegment).matches())) {
      return Optional.empty();
    }
    String registry =
        !qualified || firstSegment.equals("index." + DOCKER_HUB) ? DOCKER_HUB : firstSegment;
    String path = matcher.group("path");
    if (registry.equals(DOCKER_HUB) && !path.contains("/")) {
      path = "library/" + path;
    }
    String tagOrDigest =
        matcher.group("digest") != null ? matcher.group("digest") : matcher.group("tag");
    return Optional.of(new ImageName(registry, path, tagOrDigest != null ? tagOrDigest : "latest"))
        .filter(name -> name.path.length() <= MAX_PATH_LENGTH);
  }

  /** Throws INVALID_ARGUMENT for {@code field} if {@code text} is not an image name. */
  static ImageName parseOrThrow(String field, String text) {
    return parse(text).orElseThrow(() -> createMalformedNameError(field, text));
  }

  private static CriException createMalformedNameError(String field, String text) {
    // Text before an @ that no digest follows is probably USER:PASSWORD.
    String quoted = text.matches("(?s).*@(?!sha\\d).*") ? "the value" : Text.quote(text);
    return CriException.invalidArgument(
        field,
        quoted
            + " is not an image name; write [REGISTRY/]PATH[:TAG][@sha256:DIGEST], with a PATH of"
            + " at most 255 characters in lower case");
  }

  String getRepository() {
    return registry + "/" + path;
  }

  boolean isDigest() {
    return tagOrDigest.contains(":");
  }

  @Override
  public String toString() {
    return getRepository() + (isDigest() ? "@" : ":") + tagOrDigest;
  }
}
