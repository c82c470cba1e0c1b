package io.dockline.bench;

import static io.dockline.test.fixture.Unchecked.callUnchecked;
import static org.assertj.core.api.Assertions.assertThat;

import com.google.common.util.concurrent.Uninterruptibles;
import com.google.protobuf.Message;
import com.google.protobuf.TextFormat;
import io.dockline.api.v1.Container;
import io.dockline.api.v1.ContainerEventResponse;
import io.dockline.api.v1.ContainerEventType;
import io.dockline.api.v1.GetEventsRequest;
import io.dockline.api.v1.ImageServiceGrpc;
import io.dockline.api.v1.RuntimeServiceGrpc;
import io.dockline.api.v1.UpdateContainerResourcesRequest;
import io.dockline.test.fixture.ContainerSpec;
import io.dockline.test.fixture.CriClient;
import io.dockline.test.fixture.Docker;
import io.dockline.test.fixture.Shell;
import io.grpc.MethodDescriptor;
import java.io.InputStream;
import java.time.Duration;
import java.util.Iterator;
import java.util.List;
import java.util.function.Consumer;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/** Measures the RPCs that no other part covers, and the common crictl commands. */
final class RpcBenchmark {
  /** Longer than the delay before dockline sends an update to Docker. */
  private static final Duration IDLE_INTERVAL = Duration.ofSeconds(2);

  private static final double MAX_IDLE_CORES = 0.15;
  private static final int MAX_IDLE_INTERVALS = 60;

  private RpcBenchmark() {}

  static void measureRpcs(BenchmarkRunner runner) {
    String pod = runner.getPod(0).getSandboxId();
    String container = runner.getPod(0).getFirstContainer().id();
    int podCount = runner.pods.size();
    List.of(
            createVersionRead(runner),
            createStatusRead(runner),
            createImageFsInfoRead(runner),
            createTextRead(runner, "RuntimeConfig", "", "linux"),
            createTextRead(runner, "UpdateRuntimeConfig", "", ""),
            createTextRead(
                runner,
                "UpdatePodSandboxResources",
                "pod_sandbox_id: '" + pod + "' resources {}",
                ""),
            createTextRead(runner, "ReopenContainerLog", "container_id: '" + container + "'", ""),
            createTextRead(
                runner, "ContainerStats", "container_id: '" + container + "'", "working_set_bytes"),
            createTextRead(
                runner, "PodSandboxStats", "pod_sandbox_id: '" + pod + "'", "working_set_bytes"),
            createTextRead(
                runner, "ListMetricDescriptors", "", "container_cpu_usage_seconds_total"),
            createListRead(runner, "StreamPodSandboxes", podCount),
            createListRead(runner, "StreamContainers", 2 * podCount),
            createListRead(runner, "StreamImages", 2))
        .forEach(read -> read.measureRepeatedly(runner));
    // A fixed sample count, since servers limit the number of unused streaming URLs.
    for (ReadOperation read :
        List.of(
            createTextRead(
                runner,
                "Exec",
                "container_id: '" + container + "' cmd: 'true' stdout: true",
                "/exec/"),
            createTextRead(
                runner, "Attach", "container_id: '" + container + "' stdout: true", "/attach/"),
            createTextRead(
                runner, "PortForward", "pod_sandbox_id: '" + pod + "'", "/portforward/"))) {
      recordSamples(runner, read, 100);
    }
    for (ReadOperation read :
        List.of(
            createListRead(runner, "StreamContainerStats", 2 * podCount),
            createListRead(runner, "ListPodSandboxStats", podCount),
            createListRead(runner, "StreamPodSandboxStats", podCount),
            createListRead(runner, "ListPodSandboxMetrics", podCount),
            createListRead(runner, "StreamPodSandboxMetrics", podCount))) {
      runner.runTask(read.metric(), _ -> ReadBenchmark.measureUncached(runner, read));
    }
    recordSamples(
        runner,
        new ReadOperation(
            "GetContainerEvents, from StopContainer to its event", _ -> timeStopEvent(runner)),
        5);
    runner.runTask("Node's CPU for an UpdateContainerResources", RpcBenchmark::measureUpdateCpu);
  }

  /**
   * Measures the node's CPU time for each update, with the work that follows the response. As
   * kubelet's CPU manager does, a round changes the cpuset of every container once, so no two
   * updates of a container are coalesced.
   */
  private static void measureUpdateCpu(BenchmarkRunner runner) {
    List<String> ids =
        runner.client.cri.listContainers().stream().map(Container::getId).sorted().toList();
    for (String cpus : List.of("0", "0-" + (Runtime.getRuntime().availableProcessors() - 1))) {
      double startCpuMillis = runner.process.getNodeCpuMillis();
      long startNanos = System.nanoTime();
      for (String id : ids) {
        UpdateContainerResourcesRequest.Builder update =
            UpdateContainerResourcesRequest.newBuilder().setContainerId(id);
        update.getLinuxBuilder().setCpusetCpus(cpus);
        runner.client.call(RuntimeServiceGrpc.getUpdateContainerResourcesMethod(), update.build());
      }
      runner.recordSample(
          "UpdateContainerResources of every container",
          BenchmarkRunner.getMillisSince(startNanos));
      runner.recordSample(
          "Node's CPU for an UpdateContainerResources",
          (awaitIdleNode(runner) - startCpuMillis) / ids.size());
      if (runner.runtime != RuntimeUnderTest.CONTAINERD) {
        assertThat(Docker.inspectContainer(ids.getLast()).at("/HostConfig/CpusetCpus").asText())
            .isEqualTo(cpus);
      }
    }
  }

  /** Returns the node's CPU time at the end of the first interval in which the node is idle. */
  private static double awaitIdleNode(BenchmarkRunner runner) {
    double cpuMillis = runner.process.getNodeCpuMillis();
    for (int i = 0; i < MAX_IDLE_INTERVALS; i++) {
      Uninterruptibles.sleepUninterruptibly(IDLE_INTERVAL);
      double previousMillis = cpuMillis;
      cpuMillis = runner.process.getNodeCpuMillis();
      if (cpuMillis - previousMillis < IDLE_INTERVAL.toMillis() * MAX_IDLE_CORES) {
        return cpuMillis;
      }
    }
    throw new IllegalStateException("the node is still busy after the updates");
  }

  static void measureCrictl(BenchmarkRunner runner) {
    String pod = runner.getPod(0).getSandboxId();
    String container = runner.getPod(0).getFirstContainer().id();
    for (ReadOperation read :
        List.of(
            createCrictlRead(runner, container.substring(0, 13), "ps"),
            createCrictlRead(runner, pod.substring(0, 13), "pods"),
            createCrictlRead(runner, "busybox", "images"),
            createCrictlRead(runner, "CONTAINER_RUNNING", "inspect", container),
            createCrictlRead(runner, "SANDBOX_READY", "inspectp", pod),
            createCrictlRead(runner, "RuntimeReady", "info"),
            createCrictlRead(runner, "ok", "exec", container, "echo", "ok"))) {
      recordSamples(runner, read, 20);
    }
  }

  static ReadOperation createVersionRead(BenchmarkRunner runner) {
    return createTextRead(runner, "Version", "", "runtime_name");
  }

  static ReadOperation createStatusRead(BenchmarkRunner runner) {
    return createTextRead(runner, "Status", "", "RuntimeReady");
  }

  static ReadOperation createImageFsInfoRead(BenchmarkRunner runner) {
    return createTextRead(runner, "ImageFsInfo", "", "mountpoint");
  }

  private static void recordSamples(BenchmarkRunner runner, ReadOperation read, int sampleCount) {
    runner.runTask(
        read.metric(),
        _ ->
            IntStream.range(0, sampleCount)
                .mapToDouble(read.sampler())
                .forEach(ms -> runner.recordSample(read.metric(), ms)));
  }

  private static double timeStopEvent(BenchmarkRunner runner) {
    PodWorkload.StartedPod pod = runner.workload.startPod(ContainerSpec.sleeper("app"));
    try (CriClient listener = CriClient.connect(runner.runtime.socket)) {
      Iterator<ContainerEventResponse> events =
          listener.getRuntimeService().getContainerEvents(GetEventsRequest.getDefaultInstance());
      // A round trip on the same connection ensures that the server has the subscription.
      listener.listSandboxes();
      long startNanos = System.nanoTime();
      pod.getFirstContainer().stop(0);
      while (true) {
        ContainerEventResponse event = events.next();
        if (event.getContainerId().equals(pod.getFirstContainer().id())
            && event.getContainerEventType() == ContainerEventType.CONTAINER_STOPPED_EVENT) {
          return BenchmarkRunner.getMillisSince(startNanos);
        }
      }
    } finally {
      pod.remove();
    }
  }

  private static ReadOperation createCrictlRead(
      BenchmarkRunner runner, String expected, String... arguments) {
    return new ReadOperation(
        "crictl " + arguments[0],
        _ -> {
          long startNanos = System.nanoTime();
          String output = Shell.runWithInput("", runner.buildCrictlCommand(arguments));
          double millis = BenchmarkRunner.getMillisSince(startNanos);
          assertThat(output).contains(expected);
          return millis;
        });
  }

  /**
   * {@code request}, and {@code expected}, a substring of the response, are in protobuf's text
   * format.
   */
  private static ReadOperation createTextRead(
      BenchmarkRunner runner, String rpcName, String request, String expected) {
    return createRead(
        runner, rpcName, request, responses -> assertThat(responses.toString()).contains(expected));
  }

  /** Expects {@code count} items. Every list response has its items in field 1. */
  private static ReadOperation createListRead(BenchmarkRunner runner, String rpcName, int count) {
    return createRead(
        runner,
        rpcName,
        "",
        responses ->
            assertThat(
                    responses.stream()
                        .mapToInt(
                            item ->
                                item.getRepeatedFieldCount(
                                    item.getDescriptorForType().findFieldByNumber(1)))
                        .sum())
                .isEqualTo(count));
  }

  @SuppressWarnings("unchecked")
  private static ReadOperation createRead(
      BenchmarkRunner runner,
      String rpcName,
      String requestText,
      Consumer<List<Message>> verifier) {
    MethodDescriptor<Message, Message> method =
        (MethodDescriptor<Message, Message>)
            Stream.of(
                    RuntimeServiceGrpc.getServiceDescriptor(),
                    ImageServiceGrpc.getServiceDescriptor())
                .flatMap(service -> service.getMethods().stream())
                .filter(item -> rpcName.equals(item.getBareMethodName()))
                .findAny()
                .orElseThrow();
    Message empty = method.parseRequest(InputStream.nullInputStream());
    Message request = callUnchecked(() -> TextFormat.parse(requestText, empty.getClass()));
    return new ReadOperation(
        rpcName,
        _ -> {
          TimingClient.TimedCall<Message> timed = runner.client.call(method, request);
          verifier.accept(timed.responses());
          return timed.millis();
        });
  }
}
