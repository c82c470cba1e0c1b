package io.dockline.shim.spec;

import io.dockline.api.v1.PodSandboxMetadata;
import io.dockline.shim.persistence.IdentityLabel;
import io.dockline.shim.persistence.format.ContainerRecord;
import io.dockline.shim.persistence.format.SandboxRecord;
import java.util.HashMap;
import java.util.Map;

/** Docker labels: the request's own, dockershim's for log shippers and monitors, and ours. */
final class Labels {
  private Labels() {}

  static Map<String, String> of(SandboxRecord record) {
    Map<String, String> labels = new HashMap<>(record.getConfig().getLabelsMap());
    putPodLabels(labels, record.getConfig().getMetadata(), DockerNames.SANDBOX, "podsandbox");
    labels.put(IdentityLabel.KEY, IdentityLabel.of(record));
    return labels;
  }

  static Map<String, String> of(ContainerRecord record) {
    Map<String, String> labels = new HashMap<>(record.getConfig().getLabelsMap());
    putPodLabels(labels, record.getPod(), record.getConfig().getMetadata().getName(), "container");
    labels.put("io.kubernetes.sandbox.id", record.getSandboxId());
    labels.put("io.kubernetes.container.logpath", record.getLogPath());
    labels.put(IdentityLabel.KEY, IdentityLabel.of(record));
    return labels;
  }

  private static void putPodLabels(
      Map<String, String> labels, PodSandboxMetadata pod, String container, String type) {
    labels.put("io.kubernetes.pod.name", pod.getName());
    labels.put("io.kubernetes.pod.namespace", pod.getNamespace());
    labels.put("io.kubernetes.pod.uid", pod.getUid());
    labels.put("io.kubernetes.container.name", container);
    labels.put("io.kubernetes.docker.type", type);
  }
}
