package io.dockline.shim.util;

import java.util.regex.Pattern;

/** Sanitizes external text for error messages and log lines. */
public final class Text {
  private static final Pattern CONTROL = Pattern.compile("\\p{Cntrl}+");
  private static final int MAX_QUOTED_LENGTH = 256;

  private Text() {}

  public static String toSingleLine(String text) {
    return CONTROL.matcher(text).replaceAll(" ").strip();
  }

  /** Returns {@code text} in quotes, truncated to {@link #MAX_QUOTED_LENGTH}. */
  public static String quote(String text) {
    String truncated =
        text.length() > MAX_QUOTED_LENGTH ? text.substring(0, MAX_QUOTED_LENGTH) + "..." : text;
    return '"' + CONTROL.matcher(truncated).replaceAll("?") + '"';
  }

  /** Returns the prefix of {@code id} that {@code docker ps} shows. */
  public static String shortenId(String id) {
    return id.substring(0, Math.min(id.length(), 12));
  }
}
