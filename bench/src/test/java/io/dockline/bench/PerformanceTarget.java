package io.dockline.bench;

import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.stream.Stream;

/**
 * A performance target: the reference's median divided by dockline's is at least {@code minRatio}.
 */
record PerformanceTarget(String metric, Reference reference, double minRatio) {
  /** The value that a metric is compared with. */
  enum Reference {
    BEST_PEER("the best peer"),
    CRI_DOCKERD("cri-dockerd"),
    CONTAINERD("containerd");

    final String displayName;

    Reference(String displayName) {
      this.displayName = displayName;
    }
  }

  static final List<PerformanceTarget> ALL =
      List.of(
          new PerformanceTarget("Pod start", Reference.CRI_DOCKERD, 2),
          new PerformanceTarget("Pod start", Reference.CONTAINERD, 1.25),
          new PerformanceTarget("Filling the node from 8 clients", Reference.CRI_DOCKERD, 1.5),
          new PerformanceTarget("Full node's PSS (MiB)", Reference.CRI_DOCKERD, 2),
          new PerformanceTarget("CreateContainer", Reference.CRI_DOCKERD, 0.9),
          new PerformanceTarget("StopContainer", Reference.CRI_DOCKERD, 0.95),
          new PerformanceTarget("StopPodSandbox", Reference.BEST_PEER, 2),
          new PerformanceTarget("RemovePodSandbox", Reference.BEST_PEER, 2),
          new PerformanceTarget("UpdateContainerResources", Reference.BEST_PEER, 5),
          new PerformanceTarget("ExecSync", Reference.BEST_PEER, 1.1),
          new PerformanceTarget("200 ExecSyncs at once", Reference.BEST_PEER, 1.1),
          new PerformanceTarget("512 MiB out of an exec", Reference.BEST_PEER, 1.5),
          new PerformanceTarget("512 MiB into an exec", Reference.BEST_PEER, 1.5),
          new PerformanceTarget("ListContainers", Reference.BEST_PEER, 3),
          new PerformanceTarget("ListPodSandbox", Reference.BEST_PEER, 2),
          new PerformanceTarget("ListContainers of one pod", Reference.BEST_PEER, 1),
          new PerformanceTarget("PodSandboxStatus", Reference.BEST_PEER, 1),
          new PerformanceTarget("ContainerStatus", Reference.BEST_PEER, 1),
          new PerformanceTarget("ListImages", Reference.BEST_PEER, 1),
          new PerformanceTarget("ImageStatus", Reference.BEST_PEER, 1),
          new PerformanceTarget("ListContainerStats", Reference.BEST_PEER, 30),
          new PerformanceTarget("Idle node's CPU (millicores)", Reference.BEST_PEER, 5),
          new PerformanceTarget("Idle server's RSS (MiB)", Reference.CONTAINERD, 1.3),
          new PerformanceTarget("Restart, until the first full list", Reference.CONTAINERD, 2),
          new PerformanceTarget("Port-forward, 512 MiB", Reference.CRI_DOCKERD, 2),
          new PerformanceTarget("Port-forward, a new connection", Reference.CRI_DOCKERD, 2),
          new PerformanceTarget("500,000 log lines on disk", Reference.CRI_DOCKERD, 1),
          new PerformanceTarget("Deployment from 0 to 50", Reference.CRI_DOCKERD, 1.5),
          new PerformanceTarget("Deployment from 0 to 50 pods", Reference.CONTAINERD, 1));

  /** The reference's median among one metric's {@code medians}, if it was measured. */
  Optional<Double> findReferenceMedian(Map<String, Double> medians) {
    return switch (reference) {
      case BEST_PEER -> findBestPeerValue(medians);
      case CRI_DOCKERD, CONTAINERD -> Optional.ofNullable(medians.get(reference.displayName));
    };
  }

  static Optional<Double> findBestPeerValue(Map<String, Double> values) {
    return Stream.of(RuntimeUnderTest.CRI_DOCKERD, RuntimeUnderTest.CONTAINERD)
        .map(peer -> values.get(peer.displayName))
        .filter(Objects::nonNull)
        .min(Double::compare);
  }
}
