package io.dockline.shim.doctor;

import com.google.errorprone.annotations.CanIgnoreReturnValue;
import io.dockline.api.v1.CreateContainerRequest;
import io.dockline.api.v1.ListPodSandboxRequest;
import io.dockline.api.v1.NamespaceMode;
import io.dockline.api.v1.PodSandbox;
import io.dockline.api.v1.PodSandboxConfig;
import io.dockline.api.v1.PodSandboxState;
import io.dockline.api.v1.PodSandboxStatusRequest;
import io.dockline.api.v1.RemoveContainerRequest;
import io.dockline.api.v1.RemovePodSandboxRequest;
import io.dockline.api.v1.RemovePodSandboxResponse;
import io.dockline.api.v1.RunPodSandboxRequest;
import io.dockline.api.v1.RunPodSandboxResponse;
import io.dockline.api.v1.RuntimeServiceGrpc.RuntimeServiceBlockingStub;
import io.dockline.api.v1.StartContainerRequest;
import io.dockline.api.v1.StopContainerRequest;
import io.dockline.api.v1.StopPodSandboxRequest;
import io.dockline.shim.doctor.Report.Step;
import io.grpc.StatusRuntimeException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.function.Function;

/** Runs one temporary pod of the sandbox image through the server, from creation to removal. */
final class TrialPod {
  private static final String POD_NAME = "dockline-doctor";
  private static final String UID_LABEL = "io.kubernetes.pod.uid";

  /** The API server's NotFound message, which plugins such as Calico include in their errors. */
  private static final String API_SERVER_NOT_FOUND = '"' + POD_NAME + "\" not found";

  /** Kubelet stops an unknown pod within seconds, which can fail a later step. */
  private static final int MAX_ATTEMPTS = 4;

  /** Why an attempt failed. */
  private enum FailureReason {
    /** The CNI plugin looked the pod up in the API server. */
    UNKNOWN_TO_API_SERVER,
    STOPPED_BY_KUBELET,
    /** RunPodSandbox failed on the pod network, and succeeds on the host network. */
    POD_NETWORK,
    OTHER
  }

  private final ServerClient server;
  private final String image;
  private final boolean kubeletRunning;
  private final String uid = UUID.randomUUID().toString();
  private final List<Step> steps = new ArrayList<>();
  private String currentStep = "";

  TrialPod(ServerClient server, String image, boolean kubeletRunning) {
    this.server = server;
    this.image = image;
    this.kubeletRunning = kubeletRunning;
  }

  /** Returns the steps that the last attempt completed, in order. */
  List<Step> getSteps() {
    return steps;
  }

  List<Finding> run() {
    // The server completes a call after its client exits, so a signal must wait for the removal.
    CompletableFuture<Boolean> removed = new CompletableFuture<>();
    Runtime.getRuntime().addShutdownHook(new Thread(removed::join));
    try {
      List<Finding> findings = runWithRetries();
      removeRemainingSandboxes().ifPresent(findings::add);
      return findings;
    } finally {
      removed.complete(true);
    }
  }

  private List<Finding> runWithRetries() {
    List<Finding> findings = new ArrayList<>();
    boolean hostNetwork = false;
    for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
      try {
        findings.add(runLifecycle(buildConfig(attempt, hostNetwork)));
        return findings;
      } catch (StatusRuntimeException e) {
        String cause = String.valueOf(e.getStatus().getDescription());
        String message = currentStep + " failed: " + cause;
        switch (classifyFailure(cause, hostNetwork)) {
          case STOPPED_BY_KUBELET -> {}
          case UNKNOWN_TO_API_SERVER -> {
            hostNetwork = true;
            findings.add(
                Finding.warning(
                    "the CNI plugin accepts only pods that exist in the API server, so this pod uses"
                        + " the host's network",
                    "test the pod network with `kubectl run`"));
          }
          case POD_NETWORK -> {
            findings.add(
                Finding.problem(
                    message, "correct the CNI config, or read the network add-on's log"));
            return findings;
          }
          case OTHER -> {
            findings.add(
                Finding.problem(
                    message,
                    "fix the problems above, and read `journalctl -u dockline -u docker`"));
            return findings;
          }
        }
      }
    }
    findings.add(
        Finding.warning(
            "the pod started, but was stopped before its last step in all %d attempts; kubelet stops unknown pods"
                .formatted(MAX_ATTEMPTS),
            "run doctor again when the node's load is lower, or test with `kubectl run`"));
    return findings;
  }

  private FailureReason classifyFailure(String cause, boolean hostNetwork) {
    if (!hostNetwork && cause.contains(API_SERVER_NOT_FOUND)) {
      return FailureReason.UNKNOWN_TO_API_SERVER;
    }
    if (steps.isEmpty()) {
      return !hostNetwork && tryRunHostNetworkSandbox()
          ? FailureReason.POD_NETWORK
          : FailureReason.OTHER;
    }
    return kubeletRunning && areAllSandboxesStopped()
        ? FailureReason.STOPPED_BY_KUBELET
        : FailureReason.OTHER;
  }

  /** The sandbox remains until {@link #removeRemainingSandboxes}. */
  private boolean tryRunHostNetworkSandbox() {
    try {
      RunPodSandboxResponse _ =
          server
              .createRuntimeStub()
              .runPodSandbox(buildRunRequest(buildConfig(MAX_ATTEMPTS, true)));
      return true;
    } catch (StatusRuntimeException _) {
      return false;
    }
  }

  private boolean areAllSandboxesStopped() {
    try {
      return listSandboxes().stream()
          .noneMatch(sandbox -> sandbox.getState() == PodSandboxState.SANDBOX_READY);
    } catch (StatusRuntimeException _) {
      return false;
    }
  }

  private List<PodSandbox> listSandboxes() {
    ListPodSandboxRequest.Builder request = ListPodSandboxRequest.newBuilder();
    request.getFilterBuilder().putLabelSelector(UID_LABEL, uid);
    return server.createRuntimeStub().listPodSandbox(request.build()).getItemsList();
  }

  private Finding runLifecycle(PodSandboxConfig config) {
    steps.clear();
    String sandboxId =
        runStep("RunPodSandbox", cri -> cri.runPodSandbox(buildRunRequest(config)))
            .getPodSandboxId();
    PodSandboxStatusRequest status =
        PodSandboxStatusRequest.newBuilder().setPodSandboxId(sandboxId).build();
    String address =
        runStep("PodSandboxStatus", cri -> cri.podSandboxStatus(status))
            .getStatus()
            .getNetwork()
            .getIp();
    runContainer(sandboxId, config);
    StopPodSandboxRequest stop =
        StopPodSandboxRequest.newBuilder().setPodSandboxId(sandboxId).build();
    runStep("StopPodSandbox", cri -> cri.stopPodSandbox(stop));
    runStep("RemovePodSandbox", cri -> cri.removePodSandbox(buildRemoveRequest(sandboxId)));
    return Finding.ok(
        "a pod ran" + (address.isEmpty() ? "" : " at " + address) + ", and was removed");
  }

  private void runContainer(String sandboxId, PodSandboxConfig config) {
    CreateContainerRequest.Builder create =
        CreateContainerRequest.newBuilder().setPodSandboxId(sandboxId).setSandboxConfig(config);
    create.getConfigBuilder().putAllLabels(config.getLabelsMap());
    create
        .getConfigBuilder()
        .getMetadataBuilder()
        .setName("trial")
        .setAttempt(config.getMetadata().getAttempt());
    create.getConfigBuilder().getImageBuilder().setImage(image);
    create
        .getConfigBuilder()
        .getLinuxBuilder()
        .getSecurityContextBuilder()
        .setNamespaceOptions(config.getLinux().getSecurityContext().getNamespaceOptions());
    String id =
        runStep("CreateContainer", cri -> cri.createContainer(create.build())).getContainerId();
    StartContainerRequest start = StartContainerRequest.newBuilder().setContainerId(id).build();
    runStep("StartContainer", cri -> cri.startContainer(start));
    StopContainerRequest stop = StopContainerRequest.newBuilder().setContainerId(id).build();
    runStep("StopContainer", cri -> cri.stopContainer(stop));
    RemoveContainerRequest remove = RemoveContainerRequest.newBuilder().setContainerId(id).build();
    runStep("RemoveContainer", cri -> cri.removeContainer(remove));
  }

  private PodSandboxConfig buildConfig(int attempt, boolean hostNetwork) {
    PodSandboxConfig.Builder config =
        PodSandboxConfig.newBuilder()
            .setHostname(hostNetwork ? "" : POD_NAME)
            .putLabels("io.kubernetes.pod.name", POD_NAME)
            .putLabels("io.kubernetes.pod.namespace", "default")
            .putLabels(UID_LABEL, uid);
    config
        .getMetadataBuilder()
        .setName(POD_NAME)
        .setNamespace("default")
        .setUid(uid)
        .setAttempt(attempt);
    config
        .getLinuxBuilder()
        .getSecurityContextBuilder()
        .getNamespaceOptionsBuilder()
        .setPid(NamespaceMode.CONTAINER)
        .setNetwork(hostNetwork ? NamespaceMode.NODE : NamespaceMode.POD);
    return config.build();
  }

  @CanIgnoreReturnValue
  private <T> T runStep(String name, Function<RuntimeServiceBlockingStub, T> call) {
    currentStep = name;
    long startNanos = System.nanoTime();
    T response = call.apply(server.createRuntimeStub());
    steps.add(new Step(name, Duration.ofNanos(System.nanoTime() - startNanos)));
    return response;
  }

  /** A failed RunPodSandbox can leave a sandbox too, whose ID no response contained. */
  private Optional<Finding> removeRemainingSandboxes() {
    try {
      for (PodSandbox sandbox : listSandboxes()) {
        RemovePodSandboxResponse _ =
            server.createRuntimeStub().removePodSandbox(buildRemoveRequest(sandbox.getId()));
      }
      return Optional.empty();
    } catch (StatusRuntimeException e) {
      return Optional.of(
          Finding.problem(
              "the pod " + POD_NAME + " could not be removed: " + e.getStatus().getDescription(),
              "fix the cause, then run `crictl rmp --force $(crictl pods -q --name %s)`"
                  .formatted(POD_NAME)));
    }
  }

  private static RunPodSandboxRequest buildRunRequest(PodSandboxConfig config) {
    return RunPodSandboxRequest.newBuilder().setConfig(config).build();
  }

  private static RemovePodSandboxRequest buildRemoveRequest(String sandboxId) {
    return RemovePodSandboxRequest.newBuilder().setPodSandboxId(sandboxId).build();
  }
}
