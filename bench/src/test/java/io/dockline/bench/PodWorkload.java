package io.dockline.bench;

import static io.dockline.test.fixture.Unchecked.callUnchecked;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.api.v1.ContainerState;
import io.dockline.api.v1.CreateContainerRequest;
import io.dockline.api.v1.PodSandboxConfig;
import io.dockline.api.v1.PodSandboxState;
import io.dockline.api.v1.PodSandboxStatus;
import io.dockline.api.v1.RunPodSandboxRequest;
import io.dockline.api.v1.RuntimeServiceGrpc;
import io.dockline.api.v1.SecurityProfile;
import io.dockline.api.v1.StartContainerRequest;
import io.dockline.test.fixture.ContainerSpec;
import io.dockline.test.fixture.Pod;
import io.dockline.test.fixture.PodContainer;
import io.dockline.test.fixture.PodSpec;
import io.grpc.MethodDescriptor;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Instant;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicInteger;

/**
 * Starts pods with the labels, annotations and settings that kubelet sends for a Deployment's pods.
 */
final class PodWorkload {
  private static final String POD_UID_LABEL = "io.kubernetes.pod.uid";

  /** A running pod, and the latency of the RPCs that started it. */
  record StartedPod(Pod pod, List<PodContainer> containers, Map<String, Double> millisByRpc) {
    String getSandboxId() {
      return pod.id();
    }

    PodContainer getFirstContainer() {
      return containers.getFirst();
    }

    Map<String, String> getLabelSelector() {
      return Map.of(POD_UID_LABEL, pod.config().getMetadata().getUid());
    }

    /** cri-dockerd requires the client to stop the containers first. */
    void remove() {
      containers.forEach(container -> container.stop(0));
      pod.stop().remove();
    }
  }

  private final AtomicInteger podCount = new AtomicInteger();
  private final BenchmarkRunner runner;

  PodWorkload(BenchmarkRunner runner) {
    this.runner = runner;
  }

  StartedPod startPod(ContainerSpec... specs) {
    TimingClient client = runner.client;
    RunPodSandboxRequest request = createPodSpec().buildRequest();
    PodSandboxConfig config = request.getConfig();
    callUnchecked(() -> Files.createDirectories(Path.of(config.getLogDirectory())));
    Map<String, Double> millisByRpc = new LinkedHashMap<>();
    String id =
        timeCall(RuntimeServiceGrpc.getRunPodSandboxMethod(), request, millisByRpc)
            .getPodSandboxId();
    StartedPod started =
        new StartedPod(new Pod(client.cri, id, config), new ArrayList<>(), millisByRpc);
    for (ContainerSpec spec : specs) {
      CreateContainerRequest createRequest =
          started.pod().buildCreateRequest(applyKubeletDefaults(spec));
      Path log = Path.of(config.getLogDirectory(), createRequest.getConfig().getLogPath());
      callUnchecked(() -> Files.createDirectories(log.getParent()));
      String container =
          timeCall(RuntimeServiceGrpc.getCreateContainerMethod(), createRequest, millisByRpc)
              .getContainerId();
      timeCall(
          RuntimeServiceGrpc.getStartContainerMethod(),
          StartContainerRequest.newBuilder().setContainerId(container).build(),
          millisByRpc);
      started.containers().add(client.cri.getContainer(container));
    }
    return started;
  }

  /**
   * Asserts that the sandbox is ready and has an IP address, and that its containers are running.
   */
  static void assertRunning(StartedPod started) {
    PodSandboxStatus status = started.pod().getStatus();
    assertThat(status.getState()).isEqualTo(PodSandboxState.SANDBOX_READY);
    assertThat(status.getNetwork().getIp()).startsWith("10.88.");
    assertThat(started.containers())
        .allMatch(container -> container.getState() == ContainerState.CONTAINER_RUNNING);
  }

  private <Q, R> R timeCall(
      MethodDescriptor<Q, R> method, Q request, Map<String, Double> millisByRpc) {
    TimingClient.TimedCall<R> timed = runner.client.call(method, request);
    millisByRpc.merge(method.getBareMethodName(), timed.millis(), Double::sum);
    return timed.getFirstResponse();
  }

  private PodSpec createPodSpec() {
    PodSpec spec =
        PodSpec.named("web-5d78c9869d-" + podCount.incrementAndGet())
            .label("app", "web")
            .label("pod-template-hash", "5d78c9869d")
            .annotation("kubernetes.io/config.seen", Instant.now().toString())
            .annotation("kubernetes.io/config.source", "api")
            .security(
                security ->
                    security
                        .getSeccompBuilder()
                        .setProfileType(SecurityProfile.ProfileType.RuntimeDefault))
            .with(
                config ->
                    config
                        .getDnsConfigBuilder()
                        .addServers("10.96.0.10")
                        .addSearches("default.svc.cluster.local")
                        .addOptions("ndots:5"));
    return BenchmarkOptions.ANNOTATION_BYTES == 0
        ? spec
        : spec.annotation("example.com/large", "x".repeat(BenchmarkOptions.ANNOTATION_BYTES));
  }

  private static ContainerSpec applyKubeletDefaults(ContainerSpec spec) {
    return spec.env("KUBERNETES_SERVICE_HOST", "10.96.0.1")
        .resources(
            limits ->
                limits
                    .setCpuShares(102)
                    .setCpuPeriod(100_000)
                    .setMemoryLimitInBytes(1L << 30)
                    .setMemorySwapLimitInBytes(1L << 30)
                    .setOomScoreAdj(990))
        .security(
            security ->
                security
                    .addAllMaskedPaths(
                        List.of("/proc/acpi", "/proc/kcore", "/proc/keys", "/sys/firmware"))
                    .addAllReadonlyPaths(List.of("/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys"))
                    .getSeccompBuilder()
                    .setProfileType(SecurityProfile.ProfileType.Unconfined))
        .with(
            config ->
                config.putAllAnnotations(
                    Map.of(
                        "io.kubernetes.container.hash", "7f3a9c1e",
                        "io.kubernetes.container.restartCount", "0",
                        "io.kubernetes.container.terminationMessagePath", "/dev/termination-log",
                        "io.kubernetes.container.terminationMessagePolicy", "File",
                        "io.kubernetes.pod.terminationGracePeriod", "30")));
  }
}
