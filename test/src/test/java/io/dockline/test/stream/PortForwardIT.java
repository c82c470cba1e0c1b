package io.dockline.test.stream;

import static io.dockline.test.fixture.ContainerSpec.IDLE_SCRIPT;
import static io.dockline.test.fixture.ContainerSpec.shell;
import static io.dockline.test.fixture.GrpcAssertions.assertFailsWith;
import static io.dockline.test.fixture.Node.await;
import static io.dockline.test.fixture.Unchecked.callUnchecked;
import static io.grpc.Status.Code.FAILED_PRECONDITION;
import static io.grpc.Status.Code.INVALID_ARGUMENT;
import static io.grpc.Status.Code.NOT_FOUND;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.api.v1.PortForwardRequest;
import io.dockline.streaming.client.SpdyClient;
import io.dockline.streaming.client.SpdyClient.StreamPair;
import io.dockline.streaming.client.WebSocketClient;
import io.dockline.test.fixture.ConcurrentTest;
import io.dockline.test.fixture.CriClient;
import io.dockline.test.fixture.Http;
import io.dockline.test.fixture.Pod;
import io.dockline.test.fixture.PodSpec;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Tag;

@Tag("latest")
class PortForwardIT extends SharedPodTest {
  static final String SPDY = "portforward.k8s.io";
  static final String GET = "GET / HTTP/1.0\r\n\r\n";

  static String createUrl(Pod pod, Integer... ports) {
    PortForwardRequest.Builder request =
        PortForwardRequest.newBuilder().setPodSandboxId(pod.id()).addAllPort(List.of(ports));
    return pod.cri().getRuntimeService().portForward(request.build()).getUrl();
  }

  static SpdyClient connect(Pod pod, String protocol) {
    return callUnchecked(() -> SpdyClient.connect(createUrl(pod), protocol));
  }

  static void startServerContainer(Pod pod, String name, String script) {
    pod.startContainer(shell(name, script + "; echo up; " + IDLE_SCRIPT)).awaitOutput("up");
  }

  static void assertHttpGetSucceeds(SpdyClient client, int port) {
    StreamPair connection = client.forwardPort(port);
    connection.data().write(GET);
    assertThat(connection.data().awaitText()).endsWith(Http.INDEX_PAGE);
    assertThat(connection.error().awaitText()).isEmpty();
    connection.data().closeOutput();
  }

  @BeforeAll
  void startServers() {
    startServerContainer(
        pod,
        "servers",
        """
        httpd -p 127.0.0.1:80 -h /var/www; httpd -p [::1]:86 -h /var/www
        nc -ll -p 7 -e md5sum & nc -ll -p 9 -e head -c1 &
        until [ $(netstat -ltn | grep -c LISTEN) = 4 ]; do sleep 0.05; done""");
  }

  @ConcurrentTest
  void portForwardReachesIpv4AndIpv6LoopbackOverEachTransport() {
    for (CriClient.ApiVersion api : CriClient.ApiVersion.values()) {
      for (String protocol : List.of(SPDY, SpdyClient.TUNNEL)) {
        try (SpdyClient client = connect(pod.withClient(cri.withApiVersion(api)), protocol)) {
          assertHttpGetSucceeds(client, 80);
          assertHttpGetSucceeds(client, 86);
        }
      }
    }
  }

  @ConcurrentTest
  void portForwardOverLegacyWebSocketUsesRequestPorts() {
    try (WebSocketClient client = new WebSocketClient(createUrl(pod, 80), "v4.channel.k8s.io")) {
      client.sendMessage(0, GET.getBytes(UTF_8));

      await().until(client.closeCode::isDone);
      assertThat(client.getText(0)).startsWith("P\0HTTP/1.").endsWith(Http.INDEX_PAGE);
    }
  }

  @ConcurrentTest
  void portForwardRelaysHalfCloseWhileOtherConnectionsFail() {
    byte[] upload = Payloads.createRandomBytes(1 << 20);
    try (SpdyClient client = connect(pod, SPDY)) {
      List<StreamPair> checksumConnections =
          Stream.generate(() -> client.forwardPort(7)).limit(3).toList();
      checksumConnections.forEach(connection -> connection.data().write(upload));
      StreamPair refused = client.forwardPort(1);
      StreamPair closedByPod = client.forwardPort(9);
      closedByPod.data().write(new byte[16 << 20]);
      await().until(() -> refused.data().reset && closedByPod.data().reset);

      for (StreamPair connection : checksumConnections) {
        connection.data().write(upload);
        connection.data().closeOutput();
        assertThat(connection.data().awaitText()).startsWith(Payloads.computeMd5(upload, 2));
      }
      assertThat(refused.error().awaitText() + closedByPod.error().awaitText()).isEmpty();
    }
  }

  @ConcurrentTest
  void portForwardReachesNodePortsOnlyForHostNetworkPod() {
    Pod host = cri.runPod(PodSpec.named("host").hostNetwork());
    startServerContainer(host, "web", "httpd -p 127.0.0.1:18431 -h /var/www");

    try (SpdyClient toHost = connect(host, SPDY);
        SpdyClient toPod = connect(pod, SPDY)) {
      assertHttpGetSucceeds(toHost, 18431);
      StreamPair refused = toPod.forwardPort(18431);
      await().until(() -> refused.data().reset);
    }
  }

  @ConcurrentTest
  void portForwardAfterPodStopReportsError() {
    Pod stoppedPod = cri.runPod("stopped");
    try (SpdyClient client = connect(stoppedPod, SPDY)) {
      stoppedPod.stop();

      assertThat(client.forwardPort(80).error().awaitText()).contains("no longer running");
    }
    assertFailsWith(FAILED_PRECONDITION, () -> createUrl(stoppedPod));
  }

  @ConcurrentTest
  void portForwardWithInvalidRequestNamesField() {
    assertFailsWith(INVALID_ARGUMENT, () -> createUrl(pod, 65536), "port");
    assertFailsWith(INVALID_ARGUMENT, () -> createUrl(cri.getPod("")), "pod_sandbox_id");
    assertFailsWith(NOT_FOUND, () -> createUrl(cri.getPod("f".repeat(64))));
  }
}
