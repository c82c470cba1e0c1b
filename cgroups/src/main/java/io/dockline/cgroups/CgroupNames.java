package io.dockline.cgroups;

import java.util.ArrayList;
import java.util.List;
import java.util.regex.Pattern;

/**
 * The two ways to name a cgroup: the path {@code /kubepods.slice/kubepods-pod1.slice}, and the
 * systemd slice {@code kubepods-pod1.slice}. Invalid names cause an {@link
 * IllegalArgumentException}.
 */
public final class CgroupNames {
  private static final String SUFFIX = ".slice";
  private static final String ROOT_SLICE = "-.slice";
  private static final Pattern SLICE_SEGMENT = Pattern.compile("[\\w:.\\\\]+");

  private CgroupNames() {}

  /** Returns {@code path} with one leading slash and no empty segments. */
  public static String normalize(String path) {
    List<String> parts = new ArrayList<>();
    for (String part : path.split("/", -1)) {
      if (part.equals("..") || part.chars().anyMatch(Character::isISOControl)) {
        throw new IllegalArgumentException(
            "a cgroup path cannot contain \"..\" or a control character");
      }
      if (!part.isEmpty() && !part.equals(".")) {
        parts.add(part);
      }
    }
    return "/" + String.join("/", parts);
  }

  /** Whether {@code name} is a slice's name, or a path that ends in one. */
  public static boolean isSlice(String name) {
    return normalize(name).endsWith(SUFFIX);
  }

  /** Returns the cgroup path of {@code slice}: systemd nests one level for each dash. */
  public static String toSlicePath(String slice) {
    if (slice.equals(ROOT_SLICE)) {
      return "/";
    }
    if (!slice.endsWith(SUFFIX)) {
      throw new IllegalArgumentException("a slice name must end in " + SUFFIX);
    }
    StringBuilder path = new StringBuilder();
    String prefix = "";
    for (String segment : slice.substring(0, slice.length() - SUFFIX.length()).split("-", -1)) {
      if (!SLICE_SEGMENT.matcher(segment).matches()) {
        throw new IllegalArgumentException(
            "a slice name must be non-empty segments joined by single dashes");
      }
      prefix = prefix.isEmpty() ? segment : prefix + "-" + segment;
      path.append('/').append(prefix).append(SUFFIX);
    }
    return path.toString();
  }

  /** Returns the slice name for {@code nameOrPath}, a slice's name or cgroup path. */
  public static String toSliceName(String nameOrPath) {
    String path = normalize(nameOrPath);
    if (path.equals("/")) {
      return ROOT_SLICE;
    }
    int lastSlashIndex = path.lastIndexOf('/');
    String slice = path.substring(lastSlashIndex + 1);
    String expected = toSlicePath(slice);
    if (lastSlashIndex > 0 && !expected.equals(path)) {
      throw new IllegalArgumentException("the cgroup path of slice " + slice + " is " + expected);
    }
    return slice;
  }
}
