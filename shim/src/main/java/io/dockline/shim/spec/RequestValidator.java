package io.dockline.shim.spec;

import static io.dockline.shim.util.CriException.invalidArgument;

import com.google.protobuf.ProtocolMessageEnum;
import io.dockline.api.v1.NamespaceMode;
import io.dockline.api.v1.NamespaceOption;
import io.dockline.shim.util.CriException;
import io.dockline.shim.util.Text;
import java.nio.file.Path;
import java.util.Collection;
import java.util.Map;
import java.util.regex.Pattern;

/** Validation that sandbox and container requests share. Each failure names the field. */
final class RequestValidator {
  /** The maximum number of mounts, devices, groups, sysctls or DNS entries in a request. */
  static final int MAX_COUNT = 8192;

  private static final int MAX_LABEL_CHARS = 256 << 10;
  private static final int MAX_PATH_CHARS = 4095;
  private static final Pattern NAME = Pattern.compile("[a-zA-Z0-9_.-]{1,253}");

  private RequestValidator() {}

  /** Checks that {@code value} can be a component of a Docker container name. */
  static void checkName(String field, String value) {
    if (!NAME.matcher(value).matches()) {
      throw invalidArgument(
          field, Text.quote(value) + " must be 1 to 253 letters, digits, _, . or -");
    }
  }

  static void checkCount(String field, Collection<?> values) {
    if (values.size() > MAX_COUNT) {
      throw newLimitException(field, values.size() + " entries", MAX_COUNT);
    }
  }

  static void checkLabels(Map<String, String> labels) {
    int size = 0;
    for (Map.Entry<String, String> label : labels.entrySet()) {
      size += label.getKey().length() + label.getValue().length();
    }
    if (size > MAX_LABEL_CHARS) {
      throw newLimitException("config.labels", size + " characters", MAX_LABEL_CHARS);
    }
  }

  static void checkNoNul(String field, String value) {
    if (value.indexOf(0) >= 0) {
      throw invalidArgument(field, "contains a NUL byte");
    }
  }

  static Path parseAbsolutePath(String field, String value) {
    checkNoNul(field, value);
    if (!value.startsWith("/") || value.length() > MAX_PATH_CHARS) {
      throw invalidArgument(
          field, Text.quote(value) + " must be an absolute path of under 4096 bytes");
    }
    return Path.of(value);
  }

  /** Parses a path that cannot escape the directory that it is resolved against. */
  static Path parseRelativePath(String field, String value) {
    checkNoNul(field, value);
    Path path = Path.of(value).normalize();
    if (path.isAbsolute() || path.startsWith("..") || value.length() > MAX_PATH_CHARS) {
      throw invalidArgument(
          field, Text.quote(value) + " must be a relative path that stays inside its directory");
    }
    return path;
  }

  /** Returns {@code value} if it is within the ID range that Docker and runc accept. */
  static long checkUserOrGroupId(String field, long value) {
    if (value < 0 || value > Integer.MAX_VALUE) {
      throw invalidArgument(field, value + " must be between 0 and " + Integer.MAX_VALUE);
    }
    return value;
  }

  /** Returns {@code value}, or rejects an enum value from a newer CRI. */
  static <E extends Enum<E> & ProtocolMessageEnum> E checkEnumValue(String field, E value) {
    if (value.name().equals("UNRECOGNIZED")) {
      throw invalidArgument(field, "enum value is from a newer CRI, or invalid");
    }
    return value;
  }

  static void checkNamespaces(String field, NamespaceOption options) {
    NamespaceMode network = checkEnumValue(field + ".network", options.getNetwork());
    if (network != NamespaceMode.POD && network != NamespaceMode.NODE) {
      throw invalidArgument(field + ".network", "is " + network + ", expected POD or NODE");
    }
    if (checkEnumValue(field + ".ipc", options.getIpc()) == NamespaceMode.TARGET) {
      throw invalidArgument(field + ".ipc", "TARGET is for the PID namespace only");
    }
    if ((checkEnumValue(field + ".pid", options.getPid()) == NamespaceMode.TARGET)
        == options.getTargetId().isEmpty()) {
      throw invalidArgument(
          field + ".target_id",
          "is %s with pid mode %s; it must be set for TARGET only"
              .formatted(Text.quote(options.getTargetId()), options.getPid()));
    }
    UserNamespaces.validate(options);
  }

  static CriException newLimitException(String field, String actual, int limit) {
    return new CriException(
        CriException.Code.RESOURCE_EXHAUSTED,
        field + ": " + actual + ", and the limit is " + limit);
  }
}
