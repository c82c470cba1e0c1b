package io.dockline.shim.doctor;

import io.dockline.api.v1.ListPodSandboxRequest;
import io.dockline.api.v1.PodSandbox;
import io.dockline.api.v1.PodSandboxState;
import io.dockline.api.v1.PodSandboxStatusRequest;
import io.dockline.shim.docker.DockerJson;
import io.dockline.shim.persistence.format.SandboxRecord.Phase;
import io.dockline.shim.util.Text;
import io.grpc.Status;
import io.grpc.StatusRuntimeException;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.List;

/** Finds sandboxes whose StopPodSandbox has begun and does not complete. */
final class TeardownCheck {
  /** Kubelet has stopped the containers before, so a teardown normally takes under a second. */
  private static final Duration MAX_TEARDOWN_DURATION = Duration.ofMinutes(1);

  private TeardownCheck() {}

  /** {@code sandboxesDirectory} has each sandbox's record, last written when its stop began. */
  static List<Finding> run(ServerClient server, Path sandboxesDirectory) throws IOException {
    ListPodSandboxRequest.Builder request = ListPodSandboxRequest.newBuilder();
    request.getFilterBuilder().getStateBuilder().setState(PodSandboxState.SANDBOX_NOTREADY);
    List<Finding> findings = new ArrayList<>();
    for (PodSandbox sandbox :
        server.createRuntimeStub().listPodSandbox(request.build()).getItemsList()) {
      Duration age = readRecordAge(sandboxesDirectory.resolve(sandbox.getId()).resolve("record"));
      if (age.compareTo(MAX_TEARDOWN_DURATION) > 0 && isStopping(server, sandbox.getId())) {
        findings.add(describeStuckTeardown(sandbox, age));
      }
    }
    return findings.isEmpty() ? List.of(Finding.ok("no teardown is stuck")) : findings;
  }

  private static Duration readRecordAge(Path record) throws IOException {
    try {
      return Duration.between(Files.getLastModifiedTime(record).toInstant(), Instant.now());
    } catch (NoSuchFileException _) {
      // The sandbox was removed after the listing.
      return Duration.ZERO;
    }
  }

  private static boolean isStopping(ServerClient server, String id) throws IOException {
    PodSandboxStatusRequest request =
        PodSandboxStatusRequest.newBuilder().setPodSandboxId(id).setVerbose(true).build();
    try {
      String info =
          server.createRuntimeStub().podSandboxStatus(request).getInfoOrDefault("info", "{}");
      return DockerJson.MAPPER.readTree(info).path("phase").asText().equals(Phase.STOPPING.name());
    } catch (StatusRuntimeException e) {
      if (e.getStatus().getCode() == Status.Code.NOT_FOUND) {
        return false;
      }
      throw e;
    }
  }

  private static Finding describeStuckTeardown(PodSandbox sandbox, Duration age) {
    String id = Text.shortenId(sandbox.getId());
    return Finding.problem(
        "sandbox %s of pod %s/%s has been stopping for %d min, and may still hold its address"
            .formatted(
                id,
                sandbox.getMetadata().getNamespace(),
                sandbox.getMetadata().getName(),
                age.toMinutes()),
        ("`crictl stopp %s` prints the cause; repair the CNI plugin that it names, or remove an"
                + " uninstalled one from every config file")
            .formatted(id));
  }
}
