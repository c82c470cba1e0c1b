package io.dockline.shim.doctor;

import io.dockline.shim.cni.CniSettings;
import io.dockline.shim.cni.NetworkAudit;
import io.dockline.shim.cni.NetworkAudit.Lease;
import io.dockline.shim.cni.NetworkProblem;
import io.dockline.shim.util.Text;
import java.nio.file.Files;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.function.Supplier;

/** Checks the CNI config, its plugins, and the addresses that they have allocated. */
final class NetworkChecks {
  private final CniSettings settings;

  /** Present once {@link #checkConfig} has found a valid config. */
  private Optional<NetworkAudit> audit = Optional.empty();

  NetworkChecks(CniSettings settings) {
    this.settings = settings;
  }

  List<Finding> checkConfig() {
    if (!settings.enabled()) {
      return List.of(
          Finding.warning(
              "CNI is disabled, so pods use Docker's default bridge, which other nodes cannot reach",
              "start dockline with --network-plugin=cni"));
    }
    NetworkAudit network = new NetworkAudit(settings);
    List<Finding> findings = new ArrayList<>();
    for (NetworkProblem problem : network.findProblems()) {
      findings.add(Finding.problem(problem.message(), getFix(problem.reason())));
    }
    if (!network.hasNetwork()) {
      return findings;
    }
    audit = Optional.of(network);
    if (findings.isEmpty()) {
      findings.add(Finding.ok(network.describeNetwork()));
    }
    for (NetworkProblem skipped : network.getSkippedConfigs()) {
      findings.add(
          Finding.warning(
              "an earlier config is skipped: " + skipped.message(), "correct or delete the file"));
    }
    findings.addAll(
        new ForwardPolicyCheck(
                network.getPluginTypes(), network.findBridgeName(), network.getSubnets())
            .run());
    return findings;
  }

  private String getFix(NetworkProblem.Reason reason) {
    return switch (reason) {
      case INVALID_CONFIG ->
          "install a pod network add-on, or put a valid CNI config in %s (--cni-conf-dir)"
              .formatted(settings.confDir());
      case PLUGIN_NOT_FOUND ->
          "install the CNI plugins in %s, or set --cni-bin-dir to their directory"
              .formatted(settings.binDirs());
      case NO_POD_CIDR ->
          "run kube-controller-manager with --allocate-node-cidrs, or dockline with --pod-cidr";
      case PLUGIN_NOT_READY -> "start the network add-on's agent on this node, or read its log";
    };
  }

  /**
   * Reports leaked addresses. Call it after {@link #checkConfig}.
   *
   * @param sandboxIds lists every sandbox that may own an address
   */
  List<Finding> checkAddresses(Supplier<Set<String>> sandboxIds) {
    if (audit.isEmpty()) {
      return List.of(Finding.skipped("there is no CNI network"));
    }
    // Pods start and stop concurrently, so a lease must exist both before and after the listing.
    List<Lease> hostLocalLeases = audit.get().readHostLocalLeases();
    List<Lease> storedLeases = audit.get().readStoredLeases();
    Set<String> liveIds = sandboxIds.get();
    Set<String> visited = new HashSet<>();
    List<Finding> leaks = new ArrayList<>();
    for (Lease lease : audit.get().readHostLocalLeases()) {
      if (hostLocalLeases.contains(lease)
          && visited.add(lease.address() + lease.sandboxId())
          && !liveIds.contains(lease.sandboxId())) {
        leaks.add(describeLeak(lease, "unless a pod of another runtime uses it, rm "));
      }
    }
    for (Lease lease : storedLeases) {
      if (visited.add(lease.address() + lease.sandboxId())
          && !liveIds.contains(lease.sandboxId())
          && Files.exists(lease.file())) {
        leaks.add(
            describeLeak(
                lease, "release it in the network add-on if it is allocated there, then rm "));
      }
    }
    return leaks.isEmpty() ? List.of(Finding.ok(visited.size() + " in use, none leaked")) : leaks;
  }

  private static Finding describeLeak(Lease lease, String fixPrefix) {
    return Finding.problem(
        "%s is leaked: it is allocated to sandbox %s, which does not exist"
            .formatted(lease.address(), Text.quote(Text.shortenId(lease.sandboxId()))),
        fixPrefix + lease.file());
  }
}
