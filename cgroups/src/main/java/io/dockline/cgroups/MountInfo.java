package io.dockline.cgroups;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/**
 * One line of {@code /proc/PID/mountinfo}, with octal escapes decoded.
 *
 * @param root the directory of the filesystem that is visible at {@code mountPoint}
 * @param optionalFields the propagation tags, such as {@code shared:1}
 * @param superOptions the options of the filesystem, as opposed to those of this mount
 */
public record MountInfo(
    String root,
    String mountPoint,
    List<String> optionalFields,
    String filesystemType,
    List<String> superOptions) {
  private static final Pattern OCTAL_ESCAPE = Pattern.compile("\\\\([0-7]{3})");
  private static final int ROOT_INDEX = 3;
  private static final int MOUNT_POINT_INDEX = 4;
  private static final int FIRST_OPTIONAL_FIELD_INDEX = 6;

  /** Reads every mount in {@code mountinfoFile}, in the kernel's order. */
  public static List<MountInfo> readAll(Path mountinfoFile) throws IOException {
    // Files.readString would reject the whole file for one mount point that is not UTF-8.
    return parseAll(new String(Files.readAllBytes(mountinfoFile), UTF_8));
  }

  public static List<MountInfo> parseAll(String content) {
    // String.lines would also split at a carriage return, which the kernel does not escape.
    return Stream.of(content.split("\n"))
        .filter(line -> !line.isEmpty())
        .map(MountInfo::parse)
        .toList();
  }

  /** Whether mount events propagate to and from this mount's peers. */
  public boolean isShared() {
    return optionalFields.stream().anyMatch(field -> field.startsWith("shared:"));
  }

  /** Whether this mount receives mount events from a master. */
  public boolean isSlave() {
    return optionalFields.stream().anyMatch(field -> field.startsWith("master:"));
  }

  private static MountInfo parse(String line) {
    List<String> fields = List.of(line.split(" ", -1));
    int separatorIndex = fields.indexOf("-");
    return new MountInfo(
        unescape(fields.get(ROOT_INDEX)),
        unescape(fields.get(MOUNT_POINT_INDEX)),
        fields.subList(FIRST_OPTIONAL_FIELD_INDEX, separatorIndex),
        fields.get(separatorIndex + 1),
        Stream.of(fields.get(separatorIndex + 3).split(",", -1)).map(MountInfo::unescape).toList());
  }

  private static String unescape(String field) {
    return OCTAL_ESCAPE
        .matcher(field)
        .replaceAll(
            escape ->
                Matcher.quoteReplacement(Character.toString(Integer.parseInt(escape.group(1), 8))));
  }
}
