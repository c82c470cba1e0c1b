package io.dockline.shim.doctor;

import io.dockline.shim.docker.EngineInfo;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;

/** Checks that kubelet uses dockline's socket, Docker's cgroup driver, and no harmful gate. */
final class KubeletCheck {
  private static final String STATS_GATE = "PodAndContainerStatsFromCRI";

  private KubeletCheck() {}

  static List<Finding> run(Path socket, Optional<EngineInfo> engine) throws IOException {
    Optional<KubeletSettings> running = KubeletFinder.readRunningSettings();
    Optional<KubeletSettings> kubelet =
        running.isPresent() ? running : KubeletFinder.readKubeadmSettings();
    if (kubelet.isEmpty()) {
      return List.of(Finding.skipped("no kubelet is running, and kubeadm has not configured one"));
    }
    List<Finding> problems =
        findProblems(kubelet.get(), socket, engine.map(EngineInfo::cgroupDriver));
    if (!problems.isEmpty()) {
      return problems;
    }
    String message = kubelet.get().source() + " uses " + socket;
    return List.of(
        running.isPresent()
            ? Finding.ok(message)
            : Finding.warning(
                message, "start kubelet; `journalctl -u kubelet` shows why it exited"));
  }

  static List<Finding> findProblems(
      KubeletSettings kubelet, Path socket, Optional<String> dockerDriver) {
    List<Finding> problems = new ArrayList<>();
    String endpointFlag = "--container-runtime-endpoint=unix://" + socket;
    if (kubelet.usesBuiltInDockershim()) {
      problems.add(
          Finding.problem(
              kubelet.source() + " uses its built-in dockershim",
              "restart kubelet with --container-runtime=remote " + endpointFlag));
    } else if (!kubelet
        .findRuntimeEndpoint()
        .filter(endpoint -> isSameSocket(endpoint, socket))
        .isPresent()) {
      problems.add(
          Finding.problem(
              "%s uses %s, not %s"
                  .formatted(
                      kubelet.source(),
                      kubelet.findRuntimeEndpoint().orElse("its default endpoint"),
                      socket),
              "restart kubelet with "
                  + endpointFlag
                  + "; kubeadm stores it in /var/lib/kubelet, in kubeadm-flags.env or in config.yaml and instance-config.yaml"));
    }
    kubelet
        .findImageEndpoint()
        .filter(endpoint -> !isSameSocket(endpoint, socket))
        .ifPresent(
            endpoint ->
                problems.add(
                    Finding.problem(
                        kubelet.source() + " pulls images through " + endpoint + ", not " + socket,
                        "remove kubelet's --image-service-endpoint and imageServiceEndpoint, and"
                            + " restart it")));
    dockerDriver
        .filter(
            driver ->
                !driver.equals(kubelet.getCgroupDriver()) && !kubelet.usesRuntimeCgroupDriver())
        .ifPresent(driver -> problems.add(describeDriverMismatch(kubelet, driver)));
    checkStatsGate(kubelet).ifPresent(problems::add);
    return problems;
  }

  /**
   * Before 1.36, kubelet's ListPodCPUAndMemoryStats omits containers when the gate is on:
   * https://github.com/kubernetes/kubernetes/blob/v1.35.0/pkg/kubelet/stats/cri_stats_provider.go
   */
  private static Optional<Finding> checkStatsGate(KubeletSettings kubelet) {
    return kubelet
        .findFeatureGate(STATS_GATE)
        .or(() -> kubelet.findFeatureGate("AllAlpha"))
        .filter(isEnabled -> isEnabled && kubelet.minorVersion().orElse(0) < 36)
        .map(
            _ ->
                Finding.warning(
                    "%s has the feature gate %s, which before 1.36 removes the container series that `kubectl top pod` and autoscaling read"
                        .formatted(kubelet.source(), STATS_GATE),
                    "turn the gate off, and scrape /metrics/cadvisor on dockline's --metrics-bind-addr"));
  }

  private static Finding describeDriverMismatch(KubeletSettings kubelet, String dockerDriver) {
    String message =
        "%s has the cgroup driver %s, and Docker has %s"
            .formatted(kubelet.source(), kubelet.getCgroupDriver(), dockerDriver);
    String fix =
        ("drain the node, then set `cgroupDriver: %s` for kubelet, or `\"exec-opts\":"
                + " [\"native.cgroupdriver=%s\"]` in /etc/docker/daemon.json, and restart that service")
            .formatted(dockerDriver, kubelet.getCgroupDriver());
    return kubelet.minorVersion().isPresent()
        ? Finding.problem(message, fix)
        : Finding.warning(message + "; that is harmless only from kubelet 1.31", fix);
  }

  /** One socket has several paths, because /var/run is a symbolic link to /run. */
  private static boolean isSameSocket(String endpoint, Path socket) {
    Path path = Path.of(endpoint.replaceFirst("^unix://", "").replaceFirst("^/var/run/", "/run/"));
    try {
      return Files.isSameFile(path, socket);
    } catch (IOException _) {
      return false;
    }
  }
}
