package io.dockline.shim.spec;

import io.dockline.shim.docker.ContainerSpec.LogConfig;
import io.dockline.shim.logs.ContainerLogs;
import java.util.HashMap;
import java.util.Map;
import java.util.Optional;
import java.util.Set;

/** Selects a container's Docker log driver, so that {@link ContainerLogs} can read its output. */
public final class LogDrivers {
  /** Drivers that Docker cannot read back, and for which it therefore writes a local cache. */
  private static final Set<String> REMOTE_DRIVERS =
      Set.of("awslogs", "fluentd", "gcplogs", "gelf", "logentries", "splunk", "syslog");

  /** Drivers with no collector, which {@link ContainerLogs#DRIVER} replaces. */
  private static final Set<String> REPLACED_DRIVERS = Set.of("json-file", "local", "none");

  private LogDrivers() {}

  public static LogConfig selectLogConfig(HostInfo host) {
    String driver = host.getEngineInfo().getLogDriverOrThrow();
    if (!REMOTE_DRIVERS.contains(driver)) {
      return new LogConfig(ContainerLogs.DRIVER, ContainerLogs.DRIVER_OPTIONS);
    }
    // Docker adds the rest of log-opts, such as the collector's address.
    Map<String, String> options = new HashMap<>(ContainerLogs.CACHE_OPTIONS);
    if (!host.isLogModeNonBlocking()) {
      // With no mode, the cache is written through a ring buffer that drops lines:
      // https://github.com/moby/moby/blob/docker-v29.7.2/daemon/logger/loggerutils/cache/local_cache.go
      options.put("mode", "blocking");
    }
    return new LogConfig(driver, options);
  }

  /** Returns a warning if dockerd's {@code log-driver} receives no output from pods. */
  public static Optional<String> describeUnsupported(String driver) {
    return REMOTE_DRIVERS.contains(driver) || REPLACED_DRIVERS.contains(driver)
        ? Optional.empty()
        : Optional.of(
            ("Docker's log-driver %s receives no output from pods: Docker writes no local copy for"
                    + " it, so pods use the local driver")
                .formatted(driver));
  }
}
