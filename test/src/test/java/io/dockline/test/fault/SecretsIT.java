package io.dockline.test.fault;

import static io.dockline.test.fixture.ContainerSpec.sleeper;
import static io.dockline.test.fixture.GrpcAssertions.catchStatus;
import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.api.v1.AuthConfig;
import io.dockline.api.v1.Container;
import io.dockline.api.v1.ContainerStatusRequest;
import io.dockline.api.v1.PullImageRequest;
import io.dockline.test.fixture.Docker;
import io.dockline.test.fixture.Pod;
import io.dockline.test.fixture.PodContainer;
import io.dockline.test.fixture.PodSpec;
import io.dockline.test.fixture.Server;
import io.dockline.test.fixture.Shell;
import java.util.Base64;
import java.util.Comparator;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** Environment values, credentials and annotations are not disclosed. */
@Tag("fault")
class SecretsIT extends FaultTest {
  private static final String SECRET = "hunter2-hunter2";
  private static final String ANNOTATION = "applied-manifest";

  @Test
  void secretsAppearInNoLogErrorLabelOrStateFile() {
    runServerWithFlags("--log-level=debug");
    Pod pod = cri.runPod(PodSpec.named("with-secrets").annotation("last-applied", ANNOTATION));
    PodContainer app = pod.startContainer(sleeper("app").env("TOKEN", SECRET));
    assertThat(app.runScript("echo $TOKEN")).contains(SECRET);
    PullImageRequest.Builder pull = PullImageRequest.newBuilder();
    pull.getImageBuilder().setImage("registry.test/absent:1");
    List<Runnable> failingCalls =
        List.of(
            () -> pod.startContainer(sleeper("no-program").command("/absent").env("TOKEN", SECRET)),
            () -> pod.startContainer(sleeper("nul").env("TOKEN", SECRET + "\0")),
            () -> pod.startContainer(sleeper("no-key").env("", SECRET)),
            () -> pod.createContainer(sleeper("app").env("OTHER", SECRET)),
            () ->
                cri.getImageService()
                    .pullImage(
                        pull.setAuth(AuthConfig.newBuilder().setUsername("me").setPassword(SECRET))
                            .build()),
            () ->
                cri.getImageService()
                    .pullImage(pull.setAuth(AuthConfig.newBuilder().setAuth(SECRET)).build()),
            () ->
                cri.getImageService()
                    .pullImage(
                        pull.setAuth(AuthConfig.newBuilder().setRegistryToken(SECRET + "\n"))
                            .build()));

    for (Runnable call : failingCalls) {
      assertThat(catchStatus(call).getDescription()).doesNotContain(SECRET);
    }

    for (Container listed : cri.listContainers()) {
      ContainerStatusRequest verbose =
          ContainerStatusRequest.newBuilder()
              .setContainerId(listed.getId())
              .setVerbose(true)
              .build();
      assertThat(cri.getRuntimeService().containerStatus(verbose).toString())
          .doesNotContain(SECRET);
    }
    assertThat(server.readLog()).doesNotContain(SECRET, ANNOTATION);
    assertThat(Docker.get("/containers/json?all=1").findValues("Labels"))
        .flatMap(
            labels ->
                labels
                    .valueStream()
                    .map(label -> label.asText() + decodeBase64(label.asText()))
                    .toList())
        .isNotEmpty()
        .noneMatch(
            label -> label.toString().contains(SECRET) || label.toString().contains(ANNOTATION));
    assertThat(findFilesContaining(SECRET)).isEmpty();
    assertThat(findFilesContaining(ANNOTATION))
        .isNotEmpty()
        .allSatisfy(
            file ->
                assertThat(
                        Shell.tryRun(
                                "setpriv",
                                "--reuid=65534",
                                "--regid=65534",
                                "--clear-groups",
                                "cat",
                                file)
                            .stderr())
                    .contains("Permission denied"));
  }

  private static List<String> findFilesContaining(String text) {
    return Shell.tryRun(
            "grep",
            "-rlF",
            text,
            Server.STATE_DIRECTORY.toString(),
            "/var/lib/cni",
            "/var/log/pods")
        .stdout()
        .lines()
        .toList();
  }

  /**
   * Decodes the longest base64 run in {@code label}, since the server's identity label is base64.
   */
  private static String decodeBase64(String label) {
    String longestRun =
        Stream.of(label.split("[^A-Za-z0-9+/]"))
            .max(Comparator.comparingInt(String::length))
            .orElse("");
    return new String(
        Base64.getDecoder().decode(longestRun.substring(0, longestRun.length() / 4 * 4)),
        ISO_8859_1);
  }
}
