package io.dockline.test.image;

import static io.dockline.test.fixture.GrpcAssertions.assertFailsWith;
import static io.dockline.test.fixture.GrpcAssertions.catchStatus;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.api.v1.AuthConfig;
import io.dockline.api.v1.Image;
import io.dockline.api.v1.PodSandboxState;
import io.dockline.test.fixture.Docker;
import io.dockline.test.fixture.Json;
import io.dockline.test.fixture.Node;
import io.dockline.test.fixture.PodSpec;
import io.dockline.test.fixture.Shell;
import io.grpc.Status;
import io.grpc.Status.Code;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Base64;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.testcontainers.containers.GenericContainer;
import org.testcontainers.containers.wait.strategy.Wait;
import org.testcontainers.images.builder.Transferable;

/** Pulls from a real registry that requires authentication. */
@Tag("latest")
class RegistryAuthIT extends ImageTestBase {
  private static final String HOST = "127.0.0.1:5000";
  private static final String IMAGE = HOST + "/private/pause:1";
  private static final String USER = "puller";

  /** Its colon, quote and umlaut must be preserved by every encoding. */
  private static final String PASSWORD = "s3:cr\"ét?>>";

  private static final String BCRYPT =
      "$2b$04$zChKu6jd2nKUbZjRBAV9aemKyzvr1umv.wKWCfqD048fYJU9LLcCe";
  private static final String AUTH =
      Base64.getEncoder().encodeToString((USER + ":" + PASSWORD).getBytes(UTF_8));

  private static GenericContainer<?> privateRegistry;
  private static Path configDirectory;

  @BeforeAll
  static void startRegistry() throws IOException {
    configDirectory = Node.createTempDirectory("docker-config");
    Files.writeString(
        configDirectory.resolve("config.json"),
        Json.write(Map.of("auths", Map.of(HOST, Map.of("auth", AUTH)))));
    privateRegistry = new GenericContainer<>("registry.test/registry:latest");
    privateRegistry
        .withNetworkMode("host")
        .withEnv("REGISTRY_HTTP_ADDR", HOST)
        .withEnv("REGISTRY_AUTH_HTPASSWD_REALM", "test")
        .withEnv("REGISTRY_AUTH_HTPASSWD_PATH", "/htpasswd")
        .withCopyToContainer(Transferable.of(USER + ":" + BCRYPT), "/htpasswd")
        .waitingFor(Wait.forLogMessage(".*listening on.*\\n", 1))
        .start();
    Shell.runBash(
        """
        docker pull registry.k8s.io/pause:3.2
        docker tag registry.k8s.io/pause:3.2 %1$s
        docker --config %2$s push %1$s
        docker rmi %1$s registry.k8s.io/pause:3.2
        """
            .formatted(IMAGE, configDirectory));
  }

  @AfterAll
  static void stopRegistry() {
    privateRegistry.stop();
  }

  @Test
  void pullImageWithPlainOrBase64PasswordAuthenticates() {
    for (AuthConfig.Builder auth :
        List.of(
            createPasswordAuth(PASSWORD),
            createPasswordAuth(PASSWORD).setServerAddress("https://" + HOST + "/v2/"),
            AuthConfig.newBuilder().setAuth(AUTH))) {
      removeImage(IMAGE);

      assertThat(pullImage(IMAGE, auth)).isEqualTo(getImageStatus(IMAGE).getId());
    }
  }

  @Test
  void pullImageWithInvalidCredentialsFailsWithoutLeakingThem() {
    server.restartWith("--log-level=debug");
    removeImage(IMAGE);
    for (AuthConfig.Builder auth :
        List.of(
            AuthConfig.newBuilder(),
            createPasswordAuth("wrong-secret"),
            createPasswordAuth(PASSWORD).setServerAddress("registry.test"))) {
      Status failure = catchStatus(() -> pullImage(IMAGE, auth));

      assertThat(failure.getCode()).isEqualTo(Code.UNKNOWN);
      assertThat(failure.getDescription()).contains(IMAGE, "auth").doesNotContain("wrong-secret");
    }
    assertFailsWith(
        Code.INVALID_ARGUMENT,
        () -> pullImage(IMAGE, AuthConfig.newBuilder().setAuth("wrong-secret")),
        "auth.auth");
    // The last value is the base64 prefix of the X-Registry-Auth header.
    assertThat(server.readLog()).doesNotContain("wrong-secret", "s3:cr", AUTH, "eyJ1c2VybmFtZSI6");
  }

  @Test
  void sandboxImageByDigestIsPulledWithDockerConfigAndPinned() throws IOException {
    pullImage(IMAGE, createPasswordAuth(PASSWORD));
    String digestName = getImageStatus(IMAGE).getRepoDigests(0);
    removeImage(IMAGE);
    server
        .setEnvironment(Map.of("HOME", ""))
        .restartWith("--pod-infra-container-image=" + digestName);
    PodSpec pod = PodSpec.named("private").hostNetwork().withPauseContainer();
    assertFailsWith(Code.UNKNOWN, () -> cri.runPod(pod), digestName, "--pod-infra-container-image");

    Path config = Path.of("/var/lib/kubelet/config.json");
    Files.copy(configDirectory.resolve("config.json"), config);
    try {
      assertThat(cri.runPod(pod).getState()).isEqualTo(PodSandboxState.SANDBOX_READY);
    } finally {
      Files.delete(config);
    }

    assertThat(listImages("")).filteredOn(Image::getPinned).contains(getImageStatus(digestName));
  }

  @Test
  void sandboxImageIsPinnedAndPulledAgainAfterRemoval() {
    server.restartWith("--pod-infra-container-image=docker.io/library/busybox:1.28");
    assertThat(getImageStatus(cri.pullImage("busybox:1.28")).getPinned()).isTrue();

    server
        .setEnvironment(Map.of("DOCKER_CONFIG", configDirectory.toString()))
        .restartWith("--pod-infra-container-image=" + IMAGE);
    for (int round = 0; round < 2; round++) {
      cri.runPod(PodSpec.named("again").hostNetwork().withPauseContainer()).remove();
      Docker.delete("/images/" + IMAGE);
    }
    assertThat(getImageStatus("busybox:1.28").getPinned()).isFalse();
  }

  private static AuthConfig.Builder createPasswordAuth(String password) {
    return AuthConfig.newBuilder().setUsername(USER).setPassword(password);
  }
}
