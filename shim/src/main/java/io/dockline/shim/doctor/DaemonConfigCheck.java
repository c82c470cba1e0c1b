package io.dockline.shim.doctor;

import io.dockline.shim.docker.EngineInfo;
import io.dockline.shim.spec.LogDrivers;
import java.util.ArrayList;
import java.util.List;

/**
 * Reports the dockerd options that pods cannot follow. It reads the running engine's {@link
 * EngineInfo}, which reflects both {@code daemon.json} and dockerd's flags.
 */
final class DaemonConfigCheck {
  private DaemonConfigCheck() {}

  static List<Finding> run(EngineInfo engine) {
    List<Finding> findings = new ArrayList<>();
    String logDriver = engine.getLogDriverOrThrow();
    LogDrivers.describeUnsupported(logDriver)
        .ifPresent(
            message ->
                findings.add(
                    Finding.warning(
                        message,
                        "collect pod logs from /var/log/pods, or set log-driver in daemon.json to"
                            + " syslog, fluentd, gelf, awslogs, gcplogs or splunk")));
    if (engine.hasSecurityOption("userns")) {
      findings.add(
          Finding.warning(
              "Docker has userns-remap: pods run in the host's user namespace, where image files"
                  + " have the remapped owners, so non-root users and setuid programs can fail",
              "remove userns-remap from daemon.json, and restart Docker"));
    }
    if (engine.hasSecurityOption("rootless")) {
      findings.add(
          Finding.problem(
              "Docker is rootless, so pods cannot use the host's namespaces and cgroups",
              "name the socket of a Docker that runs as root in --docker-endpoint"));
    }
    return findings.isEmpty()
        ? List.of(
            Finding.ok("no option of dockerd conflicts with pods; log-driver is " + logDriver))
        : findings;
  }
}
