package io.dockline.shim.resources;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.node.ObjectNode;
import io.dockline.api.v1.LinuxContainerResources;
import io.dockline.cgroups.Cgroup;
import io.dockline.cgroups.CgroupSetting;
import io.dockline.shim.docker.DockerJson;
import io.dockline.shim.oci.Bundle;
import io.dockline.shim.spec.CgroupUpdates;
import io.dockline.shim.state.Container;
import io.dockline.shim.util.CriException;
import io.dockline.shim.util.CriException.Code;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;

/**
 * Calls the OCI runtime's {@code update} for a memory limit that Docker's API rejects. At every
 * {@code docker update}, runc 1.2 and later write the memory limit from their own record. See
 * https://github.com/opencontainers/runc/blob/v1.4.1/update.go.
 */
final class RuntimeUpdater {
  private static final Duration TIMEOUT = Duration.ofSeconds(30);
  private static final int MAX_OUTPUT_BYTES = 4096;
  private static final String ACTION = "run the OCI runtime's update";

  private RuntimeUpdater() {}

  /** Does nothing for a container that has exited. The caller holds the container's lock. */
  static void update(Container container, Cgroup cgroup, LinuxContainerResources limits) {
    try {
      Bundle bundle = Bundle.find(container.id(), container.process().getPid()).orElse(null);
      if (bundle == null) {
        return;
      }
      boolean hasSwap =
          cgroup.hasFile(CgroupSetting.SWAP_MAX) || cgroup.hasFile(CgroupUpdates.V1_SWAP_LIMIT);
      Path file = bundle.getDirectory().resolve("dockline-update.json");
      Files.writeString(file, toOciResources(limits, hasSwap).toString());
      run(
          bundle.prepareRuntimeCall(
              file.resolveSibling("dockline-update.log"),
              List.of("update", "--resources", file.toString(), container.id())));
    } catch (IOException e) {
      throw CriException.fromIoException(ACTION, e);
    }
  }

  /** Has every limit that is set, since runc fills in the others from its record. */
  private static ObjectNode toOciResources(LinuxContainerResources limits, boolean hasSwap) {
    ObjectNode resources = DockerJson.MAPPER.createObjectNode();
    ObjectNode memory = resources.putObject("memory").put("limit", limits.getMemoryLimitInBytes());
    if (hasSwap) {
      memory.put("swap", limits.getMemorySwapLimitInBytes());
    }
    resources
        .putObject("cpu")
        .put("shares", limits.getCpuShares())
        .put("quota", limits.getCpuQuota())
        .put("period", limits.getCpuPeriod())
        .put("cpus", limits.getCpusetCpus())
        .put("mems", limits.getCpusetMems())
        .removeIf(value -> value.isNumber() ? value.asLong() == 0 : value.asText().isEmpty());
    return resources;
  }

  private static void run(ProcessBuilder command) throws IOException {
    Process process = command.redirectErrorStream(true).start();
    try {
      if (!process.waitFor(TIMEOUT)) {
        throw new CriException(
            Code.DEADLINE_EXCEEDED, ACTION + ": timed out after " + TIMEOUT.toSeconds() + "s");
      }
      if (process.exitValue() != 0) {
        String output = new String(process.getInputStream().readNBytes(MAX_OUTPUT_BYTES), UTF_8);
        throw new IOException("exit code " + process.exitValue() + ": " + output.strip());
      }
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      throw new CriException(Code.CANCELLED, ACTION + ": interrupted", e);
    } finally {
      process.destroyForcibly();
    }
  }
}
