package io.dockline.shim.doctor;

import com.google.common.primitives.Longs;
import io.dockline.shim.linux.Daemons;
import io.dockline.shim.setup.DockerdProcess;
import io.dockline.shim.util.JsonFields;
import java.util.List;
import java.util.Optional;

/** Checks the soft {@code nofile} limit that containers get. CRI has no field that raises it. */
final class FileLimitCheck {
  /** Between systemd's default of 1024 and the 32768 or more that distributions choose. */
  private static final long MIN_SOFT_LIMIT = 16_384;

  private record Limit(long value, String source) {}

  private FileLimitCheck() {}

  static Finding run(DockerdProcess dockerd) {
    Limit limit = findDefaultUlimit(dockerd).or(() -> findUnitLimit(dockerd)).orElse(null);
    if (limit == null) {
      return Finding.skipped("Docker sets no default, and systemd does not run its containerd");
    }
    String message =
        "containers get a soft nofile limit of %s, from %s"
            .formatted(limit.value < 0 ? "unlimited" : limit.value, limit.source);
    return limit.value < 0 || limit.value >= MIN_SOFT_LIMIT
        ? Finding.ok(message)
        : Finding.warning(
            message + ", so busy servers fail with \"too many open files\"",
            "set `\"default-ulimits\": {\"nofile\": {\"Name\": \"nofile\", \"Soft\": 524288,"
                + " \"Hard\": 524288}}` in daemon.json, and restart Docker");
  }

  private static Optional<Limit> findDefaultUlimit(DockerdProcess dockerd) {
    for (String ulimit : dockerd.getFlagValues("--default-ulimit").reversed()) {
      if (ulimit.startsWith("nofile=")) {
        return parseLimit(ulimit.replaceAll("^nofile=|:.*", ""), "dockerd's --default-ulimit");
      }
    }
    return dockerd
        .findConfigValue("default-ulimits")
        .map(ulimits -> JsonFields.getIgnoringCase(ulimits.path("nofile"), "Soft").asText())
        .flatMap(value -> parseLimit(value, "default-ulimits in daemon.json"));
  }

  /**
   * Containers inherit the limit with which containerd started. procfs does not have that value,
   * because Go raises a program's own soft limit, and restores it for child processes.
   */
  private static Optional<Limit> findUnitLimit(DockerdProcess dockerd) {
    boolean isChildOfDockerd =
        Daemons.findByName("containerd").stream()
            .flatMap(pid -> ProcessHandle.of(pid).flatMap(ProcessHandle::parent).stream())
            .anyMatch(parent -> parent.pid() == dockerd.pid());
    String unit = isChildOfDockerd ? "docker.service" : "containerd.service";
    List<String> properties =
        Commands.readOutput("systemctl", "show", "--property=ActiveState,LimitNOFILESoft", unit)
            .orElse("")
            .lines()
            .toList();
    return properties.stream()
        .filter(line -> properties.contains("ActiveState=active"))
        .filter(line -> line.startsWith("LimitNOFILESoft="))
        .findFirst()
        .map(line -> line.substring(line.indexOf('=') + 1).replace("infinity", "-1"))
        .flatMap(value -> parseLimit(value, unit));
  }

  private static Optional<Limit> parseLimit(String text, String source) {
    return Optional.ofNullable(Longs.tryParse(text)).map(value -> new Limit(value, source));
  }
}
