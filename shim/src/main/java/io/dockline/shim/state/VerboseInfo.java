package io.dockline.shim.state;

import com.fasterxml.jackson.databind.node.JsonNodeFactory;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.dockline.api.v1.LinuxContainerResources;
import io.dockline.shim.oci.Bundle;
import io.dockline.shim.oci.SpecRedactor;
import io.dockline.shim.util.CriException;
import java.io.IOException;
import java.nio.file.Path;
import java.util.Map;
import java.util.Optional;

/** The JSON of a verbose status, which crictl shows. It uses containerd's keys where they exist. */
public final class VerboseInfo {
  private VerboseInfo() {}

  public static Map<String, String> of(Sandbox sandbox) {
    ObjectNode info =
        toCommonInfo(sandbox, sandbox.record().getCgroupParent(), sandbox.record().getAdopted())
            .put("phase", sandbox.phase().name())
            .put("mode", sandbox.record().getMode().name())
            .put("runtimeHandler", sandbox.record().getRuntimeHandler())
            .put("hostname", sandbox.config().getHostname())
            .put("logDirectory", sandbox.config().getLogDirectory());
    putResources(info.putObject("overhead"), sandbox.config().getLinux().getOverhead());
    putResources(info.putObject("resources"), sandbox.config().getLinux().getResources());
    Optional<String> namespace = sandbox.findNetworkNamespace().map(Path::toString);
    info.put("netNamespaceClosed", namespace.isEmpty() && !sandbox.usesHostNetwork());
    namespace.ifPresent(
        path -> {
          info.put("netNamespacePath", path);
          // Scripts written for containerd read the path from here.
          info.putObject("runtimeSpec")
              .putObject("linux")
              .putArray("namespaces")
              .addObject()
              .put("type", "network")
              .put("path", path);
        });
    return Map.of("info", info.toString());
  }

  /** Reads the bundle of a running container, so it does file I/O. */
  public static Map<String, String> of(Container container) {
    ObjectNode info =
        toCommonInfo(
                container, container.record().getCgroupParent(), container.record().getAdopted())
            .put("sandboxID", container.sandboxId())
            .put("privileged", container.config().getLinux().getSecurityContext().getPrivileged())
            .put("writableLayer", container.record().getLayerPath());
    try {
      Optional<Bundle> bundle =
          container.isRunning()
              ? Bundle.find(container.id(), container.process().getPid())
              : Optional.empty();
      if (bundle.isPresent()) {
        info.set("runtimeSpec", SpecRedactor.redact(bundle.get().readSpec()));
      }
    } catch (IOException e) {
      // The container may have just exited, and the rest of the status is still true.
      info.put(
          "runtimeSpecError", CriException.fromIoException("read the OCI spec", e).getMessage());
    }
    return Map.of("info", info.toString());
  }

  private static void putResources(ObjectNode target, LinuxContainerResources resources) {
    target
        .put("cpu_shares", resources.getCpuShares())
        .put("cpu_quota", resources.getCpuQuota())
        .put("cpu_period", resources.getCpuPeriod())
        .put("memory_limit_in_bytes", resources.getMemoryLimitInBytes());
  }

  private static ObjectNode toCommonInfo(Entry entry, String cgroupParent, boolean adopted) {
    return JsonNodeFactory.instance
        .objectNode()
        .put("pid", entry.process().getPid())
        .put("dockerName", entry.name())
        .put("cgroupParent", cgroupParent)
        .put("adopted", adopted);
  }
}
