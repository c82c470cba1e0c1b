package io.dockline.shim.stats;

import io.dockline.api.v1.ContainerMetrics;
import io.dockline.api.v1.PodSandboxMetrics;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;

/** A pod's own series, and those of its containers by ID. */
record PodMetrics(
    String sandboxId, List<MetricGroup> podGroups, Map<String, MetricGroup> containerGroups) {

  PodMetrics withPodGroup(MetricGroup group) {
    return new PodMetrics(
        sandboxId, Stream.concat(podGroups.stream(), Stream.of(group)).toList(), containerGroups);
  }

  Stream<MetricGroup> streamGroups() {
    return Stream.concat(podGroups.stream(), containerGroups.values().stream());
  }

  PodSandboxMetrics toCri() {
    PodSandboxMetrics.Builder metrics = PodSandboxMetrics.newBuilder().setPodSandboxId(sandboxId);
    podGroups.forEach(group -> metrics.addAllMetrics(group.toCri()));
    containerGroups.forEach(
        (id, group) ->
            metrics.addContainerMetrics(
                ContainerMetrics.newBuilder().setContainerId(id).addAllMetrics(group.toCri())));
    return metrics.build();
  }
}
