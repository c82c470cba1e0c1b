package io.dockline.shim.linux;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.StringTokenizer;

/** One resource limit of a process. Both values are unsigned. */
public record Rlimit(long soft, long hard) {
  public static final long UNLIMITED = -1;

  /** The rows of {@code /proc/PID/limits}, on x86-64 and AArch64. */
  private static final List<String> NAMES =
      List.of(
          "RLIMIT_CPU",
          "RLIMIT_FSIZE",
          "RLIMIT_DATA",
          "RLIMIT_STACK",
          "RLIMIT_CORE",
          "RLIMIT_RSS",
          "RLIMIT_NPROC",
          "RLIMIT_NOFILE",
          "RLIMIT_MEMLOCK",
          "RLIMIT_AS",
          "RLIMIT_LOCKS",
          "RLIMIT_SIGPENDING",
          "RLIMIT_MSGQUEUE",
          "RLIMIT_NICE",
          "RLIMIT_RTPRIO",
          "RLIMIT_RTTIME");

  private static final int SOFT_LIMIT_COLUMN = 26;

  /** Returns the limits of {@code pid} by name. The map is empty while the process is reaped. */
  public static Map<String, Rlimit> readAll(int pid) throws IOException {
    return parseAll(
        Files.readString(Processes.getProcDirectory(pid).resolve("limits"), ISO_8859_1));
  }

  static Map<String, Rlimit> parseAll(String content) {
    List<String> rows = content.lines().skip(1).toList();
    Map<String, Rlimit> limits = new LinkedHashMap<>();
    for (int i = 0; i < Math.min(rows.size(), NAMES.size()); i++) {
      StringTokenizer values = new StringTokenizer(rows.get(i).substring(SOFT_LIMIT_COLUMN));
      limits.put(
          NAMES.get(i), new Rlimit(parseValue(values.nextToken()), parseValue(values.nextToken())));
    }
    return limits;
  }

  /** Whether this process has {@code CAP_SYS_RESOURCE} in the initial user namespace. */
  public static boolean canRaiseHardLimits() throws IOException {
    Path self = Path.of("/proc/self");
    return Processes.hasBoundingCapability(self, Processes.CAP_SYS_RESOURCE)
        && Files.readString(self.resolve("uid_map")).strip().endsWith(" 0 4294967295");
  }

  private static long parseValue(String value) {
    return value.equals("unlimited") ? UNLIMITED : Long.parseUnsignedLong(value);
  }
}
