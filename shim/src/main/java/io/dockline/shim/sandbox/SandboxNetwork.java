package io.dockline.shim.sandbox;

import io.dockline.api.v1.PodSandboxConfig;
import io.dockline.shim.cni.PodNetwork;
import io.dockline.shim.cni.SandboxEndpoint;
import io.dockline.shim.linux.NetworkNamespaces;
import io.dockline.shim.persistence.format.SandboxRecord;
import io.dockline.shim.spec.Sysctls;
import io.dockline.shim.state.Sandbox;
import io.dockline.shim.util.CriException;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.stream.Collectors;

/** Attaches a sandbox's network namespace to the pod network, and detaches it. */
public final class SandboxNetwork {
  private final PodNetwork podNetwork;

  public SandboxNetwork(PodNetwork podNetwork) {
    this.podNetwork = podNetwork;
  }

  /** Whether {@link #attach} must wait for Docker's start, which connects Docker's bridge. */
  boolean isSetUpByDocker() {
    return podNetwork.usesDockerBridge();
  }

  /** Attaches the pinned network namespace, and returns the pod's IP addresses. */
  List<String> attach(Sandbox sandbox) {
    Path namespace = NetworkNamespaces.getPinPath(sandbox.id());

    List<String> ips =
        podNetwork.attachSandbox(
            toEndpoint(sandbox.id(), sandbox.config(), Optional.of(namespace)));
    for (Map.Entry<Path, String> sysctl :
        Sysctls.getInterfaceSysctlFiles(sandbox.config()).entrySet()) {
      try {
        NetworkNamespaces.call(
            namespace,
            () -> Files.writeString(sysctl.getKey(), sysctl.getValue(), StandardOpenOption.WRITE));
      } catch (IOException e) {
        throw CriException.fromIoException("config.linux.sysctls: write " + sysctl.getKey(), e);
      }
    }
    return ips;
  }

  /** Runs CNI DEL, and unpins the namespace. Idempotent. */
  void release(Sandbox sandbox) {
    // In STARTING, CNI's own record shows whether ADD was attempted. Later it may have been lost.
    boolean mayHoldNetwork = sandbox.phase() != SandboxRecord.Phase.STARTING;
    release(
        toEndpoint(sandbox.id(), sandbox.config(), sandbox.findNetworkNamespace()), mayHoldNetwork);
  }

  /**
   * Releases the network of an ID that has neither a record nor a container.
   *
   * @param config present if the sandbox may hold a network of which CNI has no record
   */
  public void releaseOrphan(String id, Optional<PodSandboxConfig> config) {
    Optional<Path> namespace =
        Optional.of(NetworkNamespaces.getPinPath(id)).filter(_ -> NetworkNamespaces.isPinned(id));
    release(
        toEndpoint(id, config.orElse(PodSandboxConfig.getDefaultInstance()), namespace),
        config.isPresent());
  }

  /** Runs CNI GC. A sandbox that is still being set up need not be in {@code sandboxes}. */
  public void collectGarbage(List<Sandbox> sandboxes) {
    podNetwork.collectGarbage(sandboxes.stream().map(Sandbox::id).collect(Collectors.toSet()));
  }

  private void release(SandboxEndpoint endpoint, boolean mayHoldNetwork) {
    podNetwork.detachSandbox(endpoint, mayHoldNetwork);
    try {
      NetworkNamespaces.unpin(endpoint.sandboxId());
    } catch (IOException e) {
      throw CriException.fromIoException("unpin the network namespace", e);
    }
  }

  private static SandboxEndpoint toEndpoint(
      String id, PodSandboxConfig config, Optional<Path> namespace) {
    return new SandboxEndpoint(
        id, config, config.getLinux().getCgroupParent(), namespace.map(Path::toString).orElse(""));
  }
}
