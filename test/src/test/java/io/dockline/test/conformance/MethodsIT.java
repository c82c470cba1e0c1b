package io.dockline.test.conformance;

import static io.dockline.test.fixture.ContainerSpec.sleeper;
import static java.time.Duration.ofSeconds;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.api.v1.ImageServiceGrpc;
import io.dockline.api.v1.ListImagesRequest;
import io.dockline.api.v1.RuntimeServiceGrpc;
import io.dockline.api.v1.StreamContainerStatsRequest;
import io.dockline.api.v1.StreamContainersRequest;
import io.dockline.api.v1.StreamImagesRequest;
import io.dockline.api.v1.StreamPodSandboxMetricsRequest;
import io.dockline.api.v1.StreamPodSandboxStatsRequest;
import io.dockline.api.v1.StreamPodSandboxesRequest;
import io.dockline.test.fixture.NodeTest;
import io.dockline.test.fixture.PodSpec;
import io.grpc.CallOptions;
import io.grpc.MethodDescriptor;
import io.grpc.Status;
import io.grpc.StatusRuntimeException;
import io.grpc.stub.ClientCalls;
import java.io.InputStream;
import java.util.ArrayList;
import java.util.Iterator;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** The RPCs of both versions, and the streamed lists. */
@Tag("latest")
class MethodsIT extends NodeTest {
  @Test
  void everyRpcExceptCheckpointIsImplemented() {
    List<MethodDescriptor<?, ?>> v1Methods =
        listMethods(
            RuntimeServiceGrpc.getServiceDescriptor(), ImageServiceGrpc.getServiceDescriptor());
    List<MethodDescriptor<?, ?>> v1alpha2Methods =
        listMethods(
            io.dockline.api.v1alpha2.RuntimeServiceGrpc.getServiceDescriptor(),
            io.dockline.api.v1alpha2.ImageServiceGrpc.getServiceDescriptor());

    assertThat(v1Methods).hasSize(41);
    assertThat(v1alpha2Methods).hasSize(29);
    assertThat(Stream.concat(v1Methods.stream(), v1alpha2Methods.stream()))
        .filteredOn(method -> callWithEmptyRequest(method) == Status.Code.UNIMPLEMENTED)
        .extracting(MethodDescriptor::getFullMethodName)
        .containsExactly("runtime.v1.RuntimeService/CheckpointContainer");
  }

  @Test
  void streamedListsReturnUnaryListItemsInBatches() {
    String large = "x".repeat(600 << 10);
    for (String name : List.of("a", "b", "c")) {
      cri.runPod(PodSpec.named(name).annotation("large", large)).startContainer(sleeper("app"));
    }
    RuntimeServiceGrpc.RuntimeServiceBlockingStub runtime = cri.getRuntimeService();

    var batches =
        readAll(runtime.streamPodSandboxes(StreamPodSandboxesRequest.getDefaultInstance()));
    assertThat(batches)
        .hasSizeGreaterThan(1)
        .flatMap(b -> b.getPodSandboxesList())
        .isEqualTo(cri.listSandboxes());
    assertThat(readAll(runtime.streamContainers(StreamContainersRequest.getDefaultInstance())))
        .flatMap(b -> b.getContainersList())
        .isEqualTo(cri.listContainers());
    assertThat(
            readAll(cri.getImageService().streamImages(StreamImagesRequest.getDefaultInstance())))
        .flatMap(b -> b.getImagesList())
        .isEqualTo(
            cri.getImageService()
                .listImages(ListImagesRequest.getDefaultInstance())
                .getImagesList());
    assertThat(
            readAll(runtime.streamContainerStats(StreamContainerStatsRequest.getDefaultInstance())))
        .flatMap(b -> b.getContainerStatsList())
        .hasSize(3);
    assertThat(
            readAll(
                runtime.streamPodSandboxStats(StreamPodSandboxStatsRequest.getDefaultInstance())))
        .flatMap(b -> b.getPodSandboxStatsList())
        .hasSize(3);
    assertThat(
            readAll(
                runtime.streamPodSandboxMetrics(
                    StreamPodSandboxMetricsRequest.getDefaultInstance())))
        .flatMap(b -> b.getPodSandboxMetricsList())
        .hasSize(3);

    StreamContainersRequest.Builder filtered = StreamContainersRequest.newBuilder();
    filtered.getFilterBuilder().putLabelSelector("io.kubernetes.pod.name", "b");
    assertThat(readAll(runtime.streamContainers(filtered.build())))
        .flatMap(b -> b.getContainersList())
        .hasSize(1);
  }

  private static List<MethodDescriptor<?, ?>> listMethods(io.grpc.ServiceDescriptor... services) {
    return Stream.of(services).flatMap(service -> service.getMethods().stream()).toList();
  }

  /** The deadline ends GetContainerEvents, which never completes. */
  private <Q> Status.Code callWithEmptyRequest(MethodDescriptor<Q, ?> method) {
    try {
      readAll(
          ClientCalls.blockingServerStreamingCall(
              cri.withDeadline(ofSeconds(2)).getChannel(),
              method,
              CallOptions.DEFAULT,
              method.parseRequest(InputStream.nullInputStream())));
      return Status.Code.OK;
    } catch (StatusRuntimeException e) {
      assertThat(e.getStatus().getCode()).as("%s", e).isNotEqualTo(Status.Code.INTERNAL);
      return e.getStatus().getCode();
    }
  }

  private static <T> List<T> readAll(Iterator<T> stream) {
    List<T> messages = new ArrayList<>();
    stream.forEachRemaining(messages::add);
    return messages;
  }
}
