package io.dockline.shim.config;

import com.google.common.net.HostAndPort;
import io.dockline.shim.image.ImagePattern;
import io.dockline.shim.util.Text;
import java.math.BigDecimal;
import java.net.InetSocketAddress;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.slf4j.event.Level;
import picocli.CommandLine.TypeConversionException;

/** Parses flag values in the syntax that Go programs accept. */
public final class FlagParsers {
  private static final Pattern DURATION_PART =
      Pattern.compile("\\G(\\d{1,12}(?:\\.\\d{0,9})?|\\.\\d{1,9})(ns|us|µs|ms|s|m|h)");
  private static final Map<String, Long> UNIT_NANOS =
      Map.of(
          "ns", 1L,
          "us", 1_000L,
          "µs", 1_000L,
          "ms", 1_000_000L,
          "s", 1_000_000_000L,
          "m", 60_000_000_000L,
          "h", 3_600_000_000_000L);
  private static final Duration MAX_DURATION = Duration.ofDays(365);
  private static final int MAX_SOCKET_PATH_BYTES = 107;

  private FlagParsers() {}

  static Boolean parseBoolean(String text) {
    return switch (text.toLowerCase(Locale.ROOT)) {
      case "true", "t", "1" -> true;
      case "false", "f", "0" -> false;
      default -> throw createConversionError(text, "true or false");
    };
  }

  /** Parses a duration such as {@code 1m30s}. */
  static Duration parseDuration(String text) {
    BigDecimal nanos = BigDecimal.ZERO;
    int end = 0;
    for (Matcher part = DURATION_PART.matcher(text); part.find(); end = part.end()) {
      long unit = UNIT_NANOS.getOrDefault(part.group(2), 0L);
      nanos = nanos.add(new BigDecimal(part.group(1)).multiply(BigDecimal.valueOf(unit)));
    }
    if (!text.equals("0") && (end == 0 || end < text.length())) {
      throw createConversionError(text, "a duration such as 90s or 1m30s");
    }
    if (nanos.compareTo(BigDecimal.valueOf(MAX_DURATION.toNanos())) > 0) {
      throw createConversionError(text, "at most 8760h");
    }
    return Duration.ofNanos(nanos.longValue());
  }

  /** Parses {@code HOST:PORT}. An empty host is the wildcard address, and no port is port 0. */
  static InetSocketAddress parseAddress(String text) {
    HostAndPort parsed;
    try {
      parsed = HostAndPort.fromString(text);
    } catch (IllegalArgumentException _) {
      throw createConversionError(
          text, "HOST:PORT, with an IPv6 host in brackets and a port up to 65535");
    }
    String host = parsed.getHost();
    int port = parsed.getPortOrDefault(0);
    InetSocketAddress address =
        host.isEmpty() && parsed.hasPort()
            ? new InetSocketAddress(port)
            : new InetSocketAddress(host.isEmpty() ? "127.0.0.1" : host, port);
    if (address.isUnresolved()) {
      throw createConversionError(text, "HOST:PORT, with a host that resolves");
    }
    return address;
  }

  /** Parses {@code unix:///PATH} or an absolute path. */
  public static Path parseSocketPath(String text) {
    String path = text.replaceFirst("^unix://", "");
    if (!path.matches("/.*[^/]")
        || path.getBytes(StandardCharsets.UTF_8).length > MAX_SOCKET_PATH_BYTES) {
      throw createConversionError(text, "unix:///PATH, with a path of at most 107 bytes");
    }
    return Path.of(path);
  }

  static Level parseLogLevel(String text) {
    return switch (text.toLowerCase(Locale.ROOT)) {
      case "panic", "fatal", "error" -> Level.ERROR;
      case "warn", "warning" -> Level.WARN;
      case "info" -> Level.INFO;
      case "debug" -> Level.DEBUG;
      case "trace" -> Level.TRACE;
      default ->
          throw createConversionError(
              text, "one of panic, fatal, error, warn, info, debug and trace");
    };
  }

  static Path parseDirectory(String text) {
    if (text.isEmpty()) {
      throw createConversionError(text, "a directory path");
    }
    return Path.of(text).toAbsolutePath().normalize();
  }

  static String parseNetworkPlugin(String text) {
    if (!text.isEmpty() && !text.equals("cni")) {
      throw createConversionError(text, "cni or empty; a bridge config replaces kubenet");
    }
    return text;
  }

  static List<ImagePattern> parseImagePatterns(String text) {
    try {
      return splitList(text).map(ImagePattern::parse).toList();
    } catch (IllegalArgumentException e) {
      throw new TypeConversionException(e.getMessage());
    }
  }

  /** Returns the non-blank elements of a comma-separated list. */
  static Stream<String> splitList(String text) {
    return Stream.of(text.split(",")).map(String::strip).filter(element -> !element.isEmpty());
  }

  private static TypeConversionException createConversionError(String text, String expected) {
    return new TypeConversionException(Text.quote(text) + " must be " + expected);
  }
}
