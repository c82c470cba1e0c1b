package io.dockline.shim.cni;

import io.dockline.shim.cni.NetworkProblem.Reason;
import io.dockline.shim.util.CriException;
import io.dockline.shim.util.CriException.Code;
import io.dockline.shim.util.Deadline;
import java.time.Duration;
import java.util.Map;
import java.util.Optional;

/** Determines whether a valid network config can serve ADD requests. */
record NetworkReadiness(PluginExecutor executor, PodCidrStore podCidrs) {
  /** For the whole chain. Kubelet reports the runtime as down after 30 s without a status. */
  private static final Duration STATUS_TIMEOUT = Duration.ofSeconds(10);

  Optional<NetworkProblem> findProblem(NetworkConfigList network) {
    return checkPodCidr(network).or(() -> checkPluginStatus(network));
  }

  Optional<NetworkProblem> checkPodCidr(NetworkConfigList network) {
    if (network.plugins().stream().noneMatch(PluginConfig::requiresPodCidr)
        || !podCidrs.getCidrs().isEmpty()) {
      return Optional.empty();
    }
    return Optional.of(
        new NetworkProblem(
            Reason.NO_POD_CIDR,
            "CNI network %s needs a pod CIDR, and neither kubelet nor --pod-cidr has set one"
                .formatted(network.name())));
  }

  /** As in libcni, every failure of STATUS counts, not only the error codes 50 and 51. */
  private Optional<NetworkProblem> checkPluginStatus(NetworkConfigList network) {
    if (!network.getVersion().isAtLeast(CniVersion.V1_1_0)) {
      return Optional.empty();
    }
    Deadline deadline = Deadline.after(STATUS_TIMEOUT);
    try {
      for (PluginConfig plugin : network.plugins()) {
        executor
            .execute(plugin.type(), "STATUS", Map.of(), network.buildRequest(plugin), deadline)
            .throwIfFailed();
      }
      return Optional.empty();
    } catch (CriException e) {
      if (e.code() == Code.CANCELLED) {
        throw e;
      }
      return Optional.of(new NetworkProblem(Reason.PLUGIN_NOT_READY, e.getMessage()));
    }
  }
}
