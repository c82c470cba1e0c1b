package io.dockline.test.fault;

import static io.dockline.api.v1.ContainerState.CONTAINER_CREATED;
import static io.dockline.test.fixture.BackgroundTasks.runInBackground;
import static io.dockline.test.fixture.ContainerSpec.shell;
import static io.dockline.test.fixture.ContainerSpec.sleeper;
import static io.dockline.test.fixture.GrpcAssertions.assertFailsWith;
import static io.dockline.test.fixture.Node.await;
import static io.dockline.test.fixture.Node.scaleTimeout;
import static io.grpc.Status.Code.NOT_FOUND;
import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.time.Duration.ofSeconds;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.api.v1.CreateContainerRequest;
import io.dockline.test.fixture.ContainerSpec;
import io.dockline.test.fixture.CriClient;
import io.dockline.test.fixture.Fault;
import io.dockline.test.fixture.Pod;
import io.dockline.test.fixture.PodContainer;
import io.dockline.test.fixture.PodSpec;
import io.dockline.test.fixture.Server;
import java.io.IOException;
import java.io.InputStream;
import java.net.UnixDomainSocketAddress;
import java.nio.ByteBuffer;
import java.nio.channels.Channels;
import java.nio.channels.SocketChannel;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

/**
 * A fault in one container, plugin or client does not affect the others; large requests succeed.
 */
@Tag("fault")
class IsolationIT extends FaultTest {
  private static final byte[] HTTP2_PREFACE =
      "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0".getBytes(ISO_8859_1);
  private static final byte[] PING = "\0\0\10\6\0\0\0\0\0pingping".getBytes(ISO_8859_1);
  private static final int PING_FRAME_TYPE = 6;
  private static final int GOAWAY_FRAME_TYPE = 7;

  @Test
  void hungContainerPluginPullAndClientDoNotBlockOtherRpcs() throws IOException {
    Pod shared = cri.runPod("shared");
    PodContainer stuck = shared.startContainer(sleeper("stuck"));
    PodContainer ignoresSigterm =
        shared.startContainer(shell("ignores-sigterm", "exec sleep 1000"));
    Pod stoppingPod = cri.runPod("hung-del");
    Fault container = docker.injectAlways(Fault.Kind.HANG, "\\w+ /containers/" + stuck.id());
    Fault pull = docker.injectAlways(Fault.Kind.HANG, "POST /images/create.*nginx");
    FaultInjectingPlugins.Rule add = plugins.injectStall("bridge.ADD.before", "hung-add");
    FaultInjectingPlugins.Rule del = plugins.injectStall("bridge.DEL.before", "hung-del");
    List<CompletableFuture<?>> pendingCalls =
        List.of(
            runInBackground(() -> stuck.stop(0)),
            runInBackground(() -> ignoresSigterm.stop(100)),
            runInBackground(() -> cri.pullImage("registry.k8s.io/e2e-test-images/nginx:1.14-2")),
            runInBackground(() -> cri.runPod("hung-add")),
            runInBackground(stoppingPod::stop));
    container.awaitHit();
    pull.awaitHit();
    add.awaitHit();
    del.awaitHit();

    try (SocketChannel stalledClient =
        SocketChannel.open(UnixDomainSocketAddress.of(Server.SOCKET))) {
      stalledClient.write(ByteBuffer.wrap(HTTP2_PREFACE, 0, 10));
      CriClient withDeadline = cri.withDeadline(scaleTimeout(ofSeconds(20)));
      withDeadline.pullImage(ContainerSpec.BUSYBOX_IMAGE);
      Pod other = withDeadline.runPod("other");
      assertThat(other.startContainer(sleeper("app")).runScript("echo ran")).isEqualTo("ran\n");
      other.stop().remove();
      assertThat(shared.withClient(withDeadline).runAndGetStdout(shell("sibling", "echo ran")))
          .isEqualTo("ran\n");
      assertThat(withDeadline.getCondition("RuntimeReady").getStatus()).isTrue();
    }

    assertThat(pendingCalls).noneMatch(CompletableFuture::isDone);
    docker.clearFaults();
    plugins.clearFaults();
    ignoresSigterm.stop(0);
    pendingCalls.forEach(CompletableFuture::join);
  }

  @Test
  void createContainerWithRepeatedDocker404LeaksNoFileDescriptors() {
    cri.ensureImage(ContainerSpec.BUSYBOX_IMAGE);
    Pod pod = cri.runPod(PodSpec.named("missing").hostNetwork());
    int initialDescriptorCount = server.countOpenFileDescriptors();

    for (int i = 0; i < 1000; i++) {
      CreateContainerRequest request =
          pod.buildCreateRequest(sleeper("app").image("registry.test/absent:" + i));
      assertFailsWith(NOT_FOUND, () -> cri.getRuntimeService().createContainer(request));
    }

    await()
        .untilAsserted(
            () ->
                assertThat(server.countOpenFileDescriptors())
                    .isLessThan(initialDescriptorCount + 10));
  }

  @Test
  void sixMebibyteRequestAndResponseSucceed() {
    PodSpec spec = PodSpec.named("large").hostNetwork();
    Pod pod = cri.runPod(spec);
    ContainerSpec container = sleeper("app");
    // Annotations are limited to 256 KiB and one variable to 128 KiB, so use many variables.
    IntStream.range(0, 60).forEach(i -> container.env("LARGE_" + i, "x".repeat(105_000)));
    assertThat(pod.buildCreateRequest(container).getSerializedSize()).isGreaterThan(6 << 20);

    assertThat(pod.createContainer(container).getState()).isEqualTo(CONTAINER_CREATED);
    assertThat(pod.startContainer(sleeper("source")).runScript("head -c 6300000 /dev/zero"))
        .hasSize(6_300_000);
  }

  @Test
  @Timeout(60)
  void frequentKeepalivePingsAreAcknowledged() throws IOException, InterruptedException {
    try (SocketChannel client = SocketChannel.open(UnixDomainSocketAddress.of(Server.SOCKET))) {
      InputStream in = Channels.newInputStream(client);
      client.write(ByteBuffer.wrap(HTTP2_PREFACE));

      // By default grpc-java sends GOAWAY after the third ping within permitKeepAliveTime.
      for (int i = 0; i < 5; i++) {
        Thread.sleep(i == 0 ? 0 : 1100);
        client.write(ByteBuffer.wrap(PING));
        int type;
        do {
          int lengthAndType = ByteBuffer.wrap(in.readNBytes(9)).getInt();
          String payload = new String(in.readNBytes(lengthAndType >>> 8), ISO_8859_1);
          type = lengthAndType & 0xff;
          assertThat(type)
              .as("type of frame with payload %s", payload)
              .isNotEqualTo(GOAWAY_FRAME_TYPE);
        } while (type != PING_FRAME_TYPE);
      }
    }
  }
}
