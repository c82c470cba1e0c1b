package io.dockline.test.image;

import static io.dockline.test.fixture.BackgroundTasks.runInBackground;
import static io.dockline.test.fixture.GrpcAssertions.assertFailsWith;
import static io.dockline.test.fixture.GrpcAssertions.catchStatus;
import static io.dockline.test.fixture.Node.await;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.api.v1.Image;
import io.dockline.api.v1.ImageFsInfoRequest;
import io.dockline.api.v1.ImageFsInfoResponse;
import io.dockline.api.v1.Signal;
import io.dockline.test.fixture.ContainerSpec;
import io.dockline.test.fixture.Docker;
import io.dockline.test.fixture.Node;
import io.dockline.test.fixture.PodContainer;
import io.dockline.test.fixture.PodSpec;
import io.dockline.test.fixture.Server;
import io.dockline.test.fixture.Shell;
import io.dockline.test.fixture.UserNamespaceChecks;
import io.dockline.test.image.MockRegistry.PushedImage;
import io.dockline.test.image.MockRegistry.TransferMode;
import io.grpc.Context;
import io.grpc.Status;
import io.grpc.Status.Code;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Order;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** Images on Docker's containerd store, whose root is on a separate filesystem. */
@Tag("latest")
class ContainerdStoreIT extends ImageStoreContract {
  private static final String SHORT_PROGRESS_DEADLINE = "--image-pull-progress-deadline=3s";

  private static String[] engineFlags;
  private static Path containerdRoot;

  @BeforeAll
  static void enableContainerdStore() {
    Path root = Node.createTempDirectory("store");
    containerdRoot = root.resolve("containerd");
    Shell.runBash("mkdir %1$s; mount -t tmpfs layers %1$s".formatted(containerdRoot));
    engineFlags = new String[] {"--feature=containerd-snapshotter=true", "--data-root=" + root};
    restartDocker(engineFlags);
    assertThat(Docker.get("/info").get("DriverStatus").toString()).contains("snapshotter");
  }

  @Test
  @Tag("pinned")
  void mappedRootOfUserNamespaceOwnsItsFiles() {
    UserNamespaceChecks.assertMappedRootOwnsItsFiles(cri);
  }

  @AfterAll
  static void restoreDefaultStore() {
    restartDocker();
    Shell.run("umount", "--lazy", containerdRoot.toString());
  }

  private static void restartDocker(String... flags) {
    Server.getInstance().kill();
    Docker.stopDaemon();
    Docker.startDaemon(flags);
  }

  @Test
  void imageFsInfoReportsFilesystemOfContainerdRoot() {
    cri.pullImage(registry.push("app", TransferMode.FAST).taggedName());

    ImageFsInfoResponse info =
        cri.getImageService().imageFsInfo(ImageFsInfoRequest.getDefaultInstance());

    assertThat(Path.of(info.getImageFilesystems(0).getFsId().getMountpoint()))
        .startsWith(containerdRoot);
  }

  /** containerd skips the download of a layer that it has unpacked, so one blob is missing. */
  @Test
  void imageWithRecompressedLayerKeepsItsUserAndStopSignal() throws IOException {
    cri.ensureImage(ContainerSpec.BUSYBOX_IMAGE);
    Path archive = Node.createTempDirectory("rootfs").resolve("rootfs.tar");
    Shell.runBash(
        "id=$(docker create %s); docker export -o %s $id; docker rm $id"
            .formatted(ContainerSpec.BUSYBOX_IMAGE, archive));
    byte[] tar = Files.readAllBytes(archive);
    cri.pullImage(registry.push("first", TransferMode.FAST, tar, 1, Map.of()).taggedName());
    PushedImage second =
        registry.push(
            "second", TransferMode.FAST, tar, 2, Map.of("User", "33", "StopSignal", "SIGUSR1"));
    String id = cri.pullImage(second.taggedName());
    assertThat(getImageStatus(id).getUid().getValue()).isEqualTo(33);
    server.restart();
    assertThat(listImages(""))
        .filteredOn(image -> image.getId().equals(id))
        .singleElement()
        .satisfies(
            image -> {
              assertThat(image.getRepoTagsList()).containsExactly(second.taggedName());
              assertThat(image.getRepoDigestsList()).containsExactly(second.digestName());
              assertThat(image.getPinned()).isFalse();
            });

    PodContainer container =
        cri.runPod(PodSpec.named("user").hostNetwork())
            .startContainer(ContainerSpec.sleeper("app").image(id));

    assertThat(container.runScript("id -u")).isEqualTo("33\n");
    assertThat(container.getStatus().getStopSignal()).isEqualTo(Signal.SIGUSR1);
    assertThat(getImageStatus(id).getUid().getValue()).isEqualTo(33);
    cri.removeAllPods();
    removeImage(id);
  }

  @Test
  @Order(Integer.MAX_VALUE)
  void pullImageAfterCancellationDuringUnpackCompletes() {
    server.ensureRunningWith(SHORT_PROGRESS_DEADLINE);
    // Unpacking this many entries takes longer than the progress deadline.
    byte[] tar = MockRegistry.createTar("unpacking", new byte[0], 200_000);
    String name = registry.push("large", TransferMode.FAST, tar, 1, Map.of()).taggedName();
    Context.CancellableContext call = Context.current().withCancellation();
    CompletableFuture<Status> firstPull =
        runInBackground(() -> catchStatus(call.wrap((Runnable) () -> cri.pullImage(name))));
    await().until(ContainerdStoreIT::isUnpacking);
    call.close();
    assertThat(firstPull.join().getCode()).isEqualTo(Code.CANCELLED);

    assertThat(cri.pullImage(name)).isEqualTo(getImageStatus(name).getId());
  }

  private static boolean isUnpacking() {
    return !Shell.tryRun("find", containerdRoot.toString(), "-name", "unpacking")
        .stdout()
        .isEmpty();
  }

  /** From Docker 29.7, all pulls share three download slots, also for their manifests. */
  @Test
  @Order(Integer.MAX_VALUE)
  void pullImageWaitingForDownloadSlotOutlastsProgressDeadline() {
    server.ensureRunningWith(SHORT_PROGRESS_DEADLINE);
    String queuedName = registry.push("queued", TransferMode.FAST).taggedName();
    List<String> throttledNames =
        Stream.of("a", "b", "c")
            .map(repository -> registry.push(repository, TransferMode.THROTTLED).taggedName())
            .toList();
    List<CompletableFuture<String>> throttledPulls =
        throttledNames.stream().map(name -> runInBackground(() -> cri.pullImage(name))).toList();
    await().until(() -> registry.getThrottledDownloadCount() == throttledNames.size());

    assertThat(cri.pullImage(queuedName)).isEqualTo(getImageStatus(queuedName).getId());

    throttledPulls.forEach(CompletableFuture::join);
  }

  @Test
  void imageCallsWithDockerDownUseCacheOrReturnUnavailable() {
    String id = cri.pullImage(registry.push("app", TransferMode.FAST).taggedName());
    List<Image> before = listImages("");
    Docker.stopDaemon();
    try {
      assertThat(listImages("")).isEqualTo(before);
      assertThat(getImageStatus(id).getId()).isEqualTo(id);
      assertFailsWith(Code.UNAVAILABLE, () -> getImageStatus("unknown:1"), "Docker");
      assertFailsWith(Code.UNAVAILABLE, () -> cri.pullImage("unknown:1"), "Docker");
      assertFailsWith(Code.UNAVAILABLE, () -> removeImage(id), "Docker");
      server.kill();
      server.startAndAwaitSocket();
      assertFailsWith(Code.UNAVAILABLE, () -> listImages(""), "Docker");
    } finally {
      Docker.startDaemon(engineFlags);
    }

    assertThat(listImages("")).isEqualTo(before);
  }
}
