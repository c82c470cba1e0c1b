package io.dockline.test.image;

import static io.dockline.test.fixture.BackgroundTasks.runInBackground;
import static io.dockline.test.fixture.GrpcAssertions.assertFailsWith;
import static io.dockline.test.fixture.GrpcAssertions.catchStatus;
import static io.dockline.test.fixture.Node.await;
import static io.dockline.test.fixture.Node.scaleTimeout;
import static java.time.Duration.ofSeconds;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.api.v1.AuthConfig;
import io.dockline.api.v1.Image;
import io.dockline.api.v1.ImageStatusRequest;
import io.dockline.test.fixture.ContainerSpec;
import io.dockline.test.fixture.DerivedImage;
import io.dockline.test.fixture.Docker;
import io.dockline.test.fixture.Json;
import io.dockline.test.fixture.Node;
import io.dockline.test.fixture.Pod;
import io.dockline.test.fixture.PodContainer;
import io.dockline.test.fixture.PodSpec;
import io.dockline.test.fixture.Shell;
import io.dockline.test.image.MockRegistry.PushedImage;
import io.dockline.test.image.MockRegistry.TransferMode;
import io.grpc.Context;
import io.grpc.Status;
import io.grpc.Status.Code;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Instant;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.stream.IntStream;
import org.junit.jupiter.api.MethodOrderer;
import org.junit.jupiter.api.Order;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestMethodOrder;

/** Behaviour that is the same on both of Docker's image stores. */
@TestMethodOrder(MethodOrderer.OrderAnnotation.class)
abstract class ImageStoreContract extends ImageTestBase {
  @Test
  void imageStatusFindsPulledImageByEveryReferenceForm() {
    PushedImage pushed = registry.push("app", TransferMode.FAST);

    String id = cri.pullImage(pushed.taggedName());

    Image image = getImageStatus(pushed.taggedName());
    assertThat(image.getId()).isEqualTo(id);
    assertThat(image.getRepoTagsList()).containsExactly(pushed.taggedName());
    assertThat(image.getRepoDigestsList()).containsExactly(pushed.digestName());
    assertThat(image.getSize()).isGreaterThan(200 << 10);
    assertThat(image.getUid().getValue()).isEqualTo(12);
    assertThat(image.getPinned()).isFalse();
    assertThat(listImages("")).contains(image);
    String tagAndDigest = pushed.digestName().replace("@", ":other@");
    for (String name :
        List.of(
            pushed.digestName(),
            tagAndDigest,
            id,
            id.substring(7),
            id.substring(7, 19),
            id.substring(0, 19))) {
      assertThat(getImageStatus(name)).as(name).isEqualTo(image);
      assertThat(listImages(name)).as(name).containsExactly(image);
    }
  }

  @Test
  void pullImageWithShortNamePullsOnlyLatestFromDockerHub() {
    String id = cri.pullImage("httpd");

    assertThat(getImageStatus("docker.io/library/httpd:latest").getId()).isEqualTo(id);
    assertThat(getImageStatus("httpd").getRepoTagsList())
        .contains("docker.io/library/httpd:latest");
    assertThat(getImageStatus("httpd:2.4.39-4")).isNull();
  }

  @Test
  void pullImageWithTagAndDigestUsesDigestAndAddsNoTag() {
    PushedImage old = registry.push("app", TransferMode.FAST);
    registry.push("app", TransferMode.FAST);

    Image image = getImageStatus(cri.pullImage(old.digestName().replace("@", ":1@")));

    assertThat(image.getRepoTagsList()).isEmpty();
    assertThat(image.getRepoDigestsList()).containsExactly(old.digestName());
    assertThat(listImages("")).contains(image);
  }

  @Test
  void pullImageOfMovedTagUntagsOldImage() {
    String name = registry.push("app", TransferMode.FAST).taggedName();
    String old = cri.pullImage(name);
    registry.push("app", TransferMode.FAST);

    String id = cri.pullImage(name);

    assertThat(getImageStatus(name).getId()).isEqualTo(id).isNotEqualTo(old);
    assertThat(getImageStatus(old).getRepoTagsList()).isEmpty();
  }

  @Test
  void removeImageByTagDigestOrIdRemovesEveryName() {
    PushedImage pushed = registry.push("app", TransferMode.FAST);
    for (int form = 0; form < 3; form++) {
      String id = cri.pullImage(pushed.taggedName());
      Docker.post("/images/" + id + "/tag?repo=elsewhere.test/copy&tag=2");
      List<String> names =
          List.of(pushed.taggedName(), pushed.digestName(), id, "elsewhere.test/copy:2");

      removeImage(names.get(form));

      assertThat(listImageIds()).doesNotContain(id);
      assertThat(names).allSatisfy(name -> assertThat(getImageStatus(name)).isNull());
      removeImage(names.get(form));
    }
  }

  @Test
  void removeImageInUseFailsAndKeepsTags() {
    String name = "gcr.io/k8s-staging-cri-tools/test-image-tags";
    cri.pullImage(name + ":1");
    String id = cri.pullImage(name + ":2");
    PodContainer container =
        cri.runPod(PodSpec.named("user").hostNetwork())
            .startContainer(ContainerSpec.sleeper("holder").image(id));

    assertFailsWith(Code.FAILED_PRECONDITION, () -> removeImage(name + ":1"), "in use", "holder");
    Docker.post("/containers/" + container.id() + "/kill");
    container.awaitExit();
    assertFailsWith(Code.FAILED_PRECONDITION, () -> removeImage(id), "in use", "holder");

    assertThat(Docker.get("/images/" + id + "/json").get("RepoTags")).hasSize(2);
    cri.removeAllPods();
    removeImage(id);
  }

  @Test
  void listImagesReflectsChangesMadeThroughDocker() {
    Shell.runBash("tar -c -C /etc hosts | docker import - made.test/here:1");
    String id = getImageStatus("made.test/here:1").getId();
    assertThat(listImageIds()).contains(id);

    Docker.post("/images/" + id + "/tag?repo=made.test/here&tag=2");
    Docker.delete("/images/made.test/here:1");
    await()
        .untilAsserted(
            () ->
                assertThat(getImageStatus(id).getRepoTagsList())
                    .containsExactly("made.test/here:2"));

    Docker.delete("/images/made.test/here:2");
    await().untilAsserted(() -> assertThat(listImageIds()).doesNotContain(id));
  }

  @Test
  void concurrentPullsAndRemovalsSucceedAndMatchDocker() {
    String name = registry.push("app", TransferMode.FAST).taggedName();
    String id = cri.pullImage(name);

    IntStream.range(0, 6)
        .mapToObj(
            client ->
                runInBackground(
                    () -> {
                      for (int round = 0; round < 6; round++) {
                        if ((client + round) % 2 == 0) {
                          assertThat(cri.pullImage(name)).isEqualTo(id);
                        } else {
                          removeImage(client % 3 == 0 ? id : name);
                        }
                      }
                    }))
        .toList()
        .forEach(CompletableFuture::join);

    boolean present = Docker.sendRequest("GET", "/images/" + id + "/json", "").status() == 200;
    await().untilAsserted(() -> assertThat(listImageIds().contains(id)).isEqualTo(present));
  }

  @Test
  void pullImageBlocksNoRemovalAndCancellationEndsDownload() {
    String other = cri.pullImage(registry.push("other", TransferMode.FAST).taggedName());
    String name = registry.push("app", TransferMode.STALL).taggedName();
    Context.CancellableContext call = Context.current().withCancellation();
    CompletableFuture<Status> result =
        runInBackground(() -> catchStatus(call.wrap((Runnable) () -> cri.pullImage(name))));
    await().until(registry::hasStalled);
    removeImage(other);

    call.close();

    assertThat(result.join().getCode()).isEqualTo(Code.CANCELLED);
    assertThat(getImageStatus(name)).isNull();
    // If the cancelled request were still open, this pull would join its stalled download.
    assertThat(cri.withDeadline(scaleTimeout(ofSeconds(30))).pullImage(name))
        .isEqualTo(getImageStatus(name).getId());
  }

  @Test
  void pullImageWithErrorAfterFirstProgressMessageFails() {
    String name = registry.push("app", TransferMode.CORRUPT).taggedName();

    assertFailsWith(Code.UNKNOWN, () -> cri.pullImage(name), "pull image " + name, "sha256:");
    assertThat(getImageStatus(name)).isNull();
  }

  @Test
  void pullImageFromClosedRegistryReportsRegistryUnavailable() throws Exception {
    String name = registry.push("app", TransferMode.FAST).taggedName();
    assertThat(catchStatus(() -> cri.pullImage(name + "1")).getDescription())
        .startsWith("pull image ");
    registry.close();

    Status failure = catchStatus(() -> cri.pullImage(name));

    assertThat(failure.getCode()).isEqualTo(Code.UNKNOWN);
    assertThat(failure.getDescription()).startsWith("RegistryUnavailable: pull image " + name);
  }

  @Test
  void pullImageWithRegistryOrIdentityTokenAuthenticatesAndRedactsIt() {
    registry.requireToken();
    String name = registry.push("app", TransferMode.FAST).taggedName();

    Status failure =
        catchStatus(
            () -> pullImage(name, AuthConfig.newBuilder().setRegistryToken("wrong-secret")));
    String id =
        pullImage(name, AuthConfig.newBuilder().setRegistryToken(MockRegistry.ACCESS_TOKEN));

    assertThat(
            pullImage(name, AuthConfig.newBuilder().setIdentityToken(MockRegistry.REFRESH_TOKEN)))
        .isEqualTo(id);
    assertThat(failure.getDescription() + server.readLog())
        .doesNotContain("wrong-secret", MockRegistry.ACCESS_TOKEN, MockRegistry.REFRESH_TOKEN);
  }

  @Test
  void imageStatusVerboseIncludesOciConfig() {
    String id = cri.pullImage(registry.push("app", TransferMode.FAST).taggedName());

    String info =
        cri.getImageService()
            .imageStatus(
                ImageStatusRequest.newBuilder().setImage(toImageSpec(id)).setVerbose(true).build())
            .getInfoOrThrow("info");

    assertThat(Json.parse(info).at("/imageSpec/config/User").asText()).isEqualTo("12:34");
    assertThat(Json.parse(info).at("/imageSpec/rootfs/diff_ids")).hasSize(1);
  }

  @Test
  void imagesThatNoRegistrySuppliedArePinnedAcrossRestart() {
    String pulledName = registry.push("pulled", TransferMode.FAST).taggedName();
    String otherName = registry.push("saved", TransferMode.FAST).taggedName();
    Shell.runBash(
        """
        cd %s
        docker pull %s
        docker tag %2$s local.test/retagged:1
        tar -c -C /etc passwd | docker import - local.test/imported:1
        docker save -o image.tar local.test/imported:1
        docker rmi local.test/imported:1
        docker load -i image.tar
        printf 'FROM %2$s\\nLABEL built=1' | DOCKER_BUILDKIT=0 docker build -t local.test/built:1 -
        """
            .formatted(Node.createTempDirectory("pinned"), pulledName));
    String otherPulledId = cri.pullImage(otherName);
    String danglingId = Shell.runBash("tar -c -C /etc group | docker import -").strip();
    List<String> localNames = List.of("local.test/imported:1", "local.test/built:1");
    Runnable assertPins =
        () -> {
          assertThat(localNames).allMatch(name -> getImageStatus(name).getPinned());
          assertThat(List.of(pulledName, "local.test/retagged:1", otherPulledId, danglingId))
              .noneMatch(name -> getImageStatus(name).getPinned());
          assertThat(listImages(""))
              .containsAll(localNames.stream().map(this::getImageStatus).toList());
        };

    assertPins.run();
    server.restart();
    assertPins.run();

    localNames.forEach(this::removeImage);
    assertThat(server.readLog()).containsPattern("removed image sha256:\\w+ .*local.test/built:1");
    List.of(pulledName, danglingId).forEach(this::removeImage);
  }

  @Test
  void listImagesOmitsIntermediateImagesOfClassicBuilder() {
    String baseName = registry.push("base", TransferMode.FAST).taggedName();
    cri.pullImage(baseName);
    List<String> expectedIds = new ArrayList<>(listImageIds());

    Shell.runWithInput(
        "FROM %s\nLABEL a=1\nLABEL b=2\nLABEL c=3".formatted(baseName),
        List.of("env", "DOCKER_BUILDKIT=0", "docker", "build", "-t", "local.test/steps:1", "-"));
    String id = getImageStatus("local.test/steps:1").getId();
    String parentId = Docker.get("/images/" + id + "/json").get("Parent").asText();
    expectedIds.add(id);

    assertThat(getImageStatus(parentId).getId()).isEqualTo(parentId);
    assertThat(listImageIds()).containsExactlyInAnyOrderElementsOf(expectedIds);
    removeImage(id);
  }

  @Test
  void createContainerWithRelativeVolumePathsResolvesUser() {
    Map<String, Object> volumes = Map.of("state", Map.of(), "[/data]", Map.of());
    try (DerivedImage image =
        DerivedImage.of(cri, Map.of("Volumes", volumes, "User", "www-data"))) {
      Pod pod = cri.runPod(PodSpec.named("relative").hostNetwork());
      long startMillis = System.currentTimeMillis();

      String output =
          pod.runAndGetStdout(
              image.newContainerSpec("app").command("sh", "-c", "id -u; ls -d /state /?/data?"));

      assertThat(output).isEqualTo("33\n/[/data]\n/state\n");
      assertThat(countVolumesCreatedSince(startMillis)).isEqualTo(volumes.size());
    }
  }

  @Test
  void createContainerWithMountsOverImageVolumesCreatesNoVolume() throws IOException {
    Path hostDirectory = Node.createTempDirectory("volume");
    Path hostFile = Files.writeString(hostDirectory.resolve("group"), "from the pod\n");
    Map<String, Object> volumes =
        Map.of("/etc/group", Map.of(), "/var/www", Map.of(), "/var/www/", Map.of());
    try (DerivedImage image =
        DerivedImage.of(cri, Map.of("Volumes", volumes, "User", "www-data"))) {
      Pod pod = cri.runPod(PodSpec.named("mounted").hostNetwork());
      long startMillis = System.currentTimeMillis();

      String output =
          pod.runAndGetStdout(
              image
                  .newContainerSpec("app")
                  .command("sh", "-c", "id -u; cat /etc/group")
                  .mount(hostFile, "/etc/group")
                  .mount(hostDirectory, "/var/www"));

      assertThat(output).isEqualTo("33\nfrom the pod\n");
      assertThat(countVolumesCreatedSince(startMillis)).isZero();
    }
  }

  private static long countVolumesCreatedSince(long startMillis) {
    return Shell.run(
            "docker",
            "events",
            "--since=" + Instant.ofEpochMilli(startMillis),
            "--until=" + Instant.now(),
            "--filter=type=volume",
            "--filter=event=create")
        .lines()
        .count();
  }

  /** Runs last, because it leaves the server with a short progress deadline. */
  @Test
  @Order(Integer.MAX_VALUE)
  void progressDeadlineFailsStalledPullButNotThrottledPull() {
    server.restartWith("--image-pull-progress-deadline=3s");
    String throttledName = registry.push("slow", TransferMode.THROTTLED).taggedName();
    String stalledName = registry.push("stuck", TransferMode.STALL).taggedName();
    CompletableFuture<String> throttledPull = runInBackground(() -> cri.pullImage(throttledName));

    assertFailsWith(
        Code.DEADLINE_EXCEEDED,
        () -> cri.pullImage(stalledName),
        stalledName,
        "--image-pull-progress-deadline");

    assertThat(throttledPull.join()).isEqualTo(getImageStatus(throttledName).getId());
    assertThat(cri.pullImage(stalledName)).isEqualTo(getImageStatus(stalledName).getId());
  }
}
