package io.dockline.test.stats;

import static io.dockline.test.fixture.ContainerSpec.BUSYBOX_IMAGE;
import static io.dockline.test.fixture.ContainerSpec.IDLE_SCRIPT;
import static io.dockline.test.fixture.ContainerSpec.shell;
import static io.dockline.test.fixture.ContainerSpec.sleeper;
import static io.dockline.test.fixture.Node.await;
import static io.dockline.test.stats.CgroupFiles.MIB;
import static io.dockline.test.stats.StatsIT.getStats;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.api.v1.FilesystemUsage;
import io.dockline.api.v1.ImageFsInfoRequest;
import io.dockline.test.fixture.DerivedImage;
import io.dockline.test.fixture.Docker;
import io.dockline.test.fixture.Node;
import io.dockline.test.fixture.NodeTest;
import io.dockline.test.fixture.Pod;
import io.dockline.test.fixture.PodContainer;
import io.dockline.test.fixture.Shell;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

class DiskUsageIT extends NodeTest {
  private static final String CONTENT_DIRECTORY = "io.containerd.content.v1.content";
  private static final String WRITE_TEN_MIB =
      "head -c 10485760 /dev/zero >/file; ln /file /link; truncate -s 1G /sparse; ln -s /bin /out; ";

  @Test
  @Tag("socket")
  @Tag("vm")
  void containerStatsReportsWritableLayerUsage() {
    PodContainer writer =
        cri.runPod("writer")
            .startContainer(
                shell(
                    "writer",
                    WRITE_TEN_MIB + "mkdir /d; cd /d; seq 100 | xargs touch; " + IDLE_SCRIPT));

    await()
        .untilAsserted(
            () -> {
              FilesystemUsage layer = getStats(writer).getWritableLayer();
              assertThat(layer.getUsedBytes().getValue()).isBetween(10 * MIB, 11 * MIB);
              assertThat(layer.getInodesUsed().getValue()).isBetween(104L, 125L);
              assertThat(layer.getFsId()).isEqualTo(getImageFsUsage().getFsId());
            });
    assertThat(getImageFsUsage().hasUsedBytes()).isTrue();
    assertThat(getImageFsUsage().getTimestamp()).isPositive();
    assertThat(Shell.run("find", getImageFsDirectory().toString(), "-xdev", "-name", "sparse"))
        .isNotEmpty();
  }

  @Test
  @Tag("socket")
  void imageFsInfoExcludesWritableLayersOfExitedAndForeignContainers() {
    cri.runPod("exited").runAndGetStdout(shell("writer", "fallocate -l 300M /file"));
    Shell.run(
        "docker",
        "run",
        "--name=foreign",
        "--network=none",
        BUSYBOX_IMAGE,
        "fallocate",
        "-l300M",
        "/file");
    try {
      // A restart measures at once, where the next periodic measurement is 10 s away.
      server.restart();
      long expectedBytes = getLayerStoreUsage() - 600 * MIB;

      await()
          .untilAsserted(
              () ->
                  assertThat(getImageFsUsage().getUsedBytes().getValue())
                      .isBetween(expectedBytes - MIB, expectedBytes));
    } finally {
      Docker.delete("/containers/foreign");
    }
  }

  @Test
  @Tag("latest")
  void unresponsiveMountInOneVolumeDoesNotStopOtherMeasurements() throws IOException {
    try (DerivedImage image = DerivedImage.of(cri, Map.of("Volumes", Map.of("/data", Map.of())))) {
      Pod pod = cri.runPod("unresponsive");
      Path volume = getVolumePath(pod.startContainer(sleeper("stalled").image(image.name())));
      // A FUSE mount whose server never reads a request, and exits when its stdin closes.
      String script =
          """
          exec 9<>/dev/fuse
          mount -i -t fuse -o fd=9,rootmode=40000,user_id=0,group_id=0 unresponsive "$0"
          echo mounted
          read -r || umount -l "$0"
          """;
      Process fuseServer = new ProcessBuilder("bash", "-ec", script, volume.toString()).start();
      try {
        assertThat(fuseServer.inputReader().readLine()).isEqualTo("mounted");
        server.restart();

        PodContainer writer = pod.startContainer(shell("writer", WRITE_TEN_MIB + IDLE_SCRIPT));

        await()
            .untilAsserted(
                () ->
                    assertThat(getStats(writer).getWritableLayer().getUsedBytes().getValue())
                        .isBetween(10 * MIB, 11 * MIB));
      } finally {
        fuseServer.getOutputStream().close();
        fuseServer.onExit().join();
      }
    }
  }

  @Test
  @Tag("latest")
  void anonymousVolumeIsCountedAndRemovedWithContainer() {
    Pod pod = cri.runPod("volume");
    String base = pod.createContainer(sleeper("base")).id();
    String image =
        Docker.post("/commit?container=" + base, "{\"Volumes\":{\"/data\":{}},\"Labels\":{}}")
            .get("Id")
            .asText();
    PodContainer writer =
        pod.startContainer(
            shell("writer", "fallocate -l 1G /data/file; " + IDLE_SCRIPT).image(image));
    Path volume = getVolumePath(writer);

    await()
        .untilAsserted(
            () ->
                assertThat(getStats(writer).getWritableLayer().getUsedBytes().getValue())
                    .isBetween(1024 * MIB, 1025 * MIB));

    writer.remove();
    assertThat(volume).doesNotExist();
    Docker.delete("/images/" + image);
  }

  @Test
  @Tag("latest")
  void diskUsageOnContainerdStoreSeparatesImagesFromContainers() {
    runOnEngineWithFlag(
        "--feature=containerd-snapshotter=true",
        () -> {
          cri.runPod("exited").runAndGetStdout(shell("writer", WRITE_TEN_MIB));
          PodContainer writer =
              cri.runPod("writer").startContainer(shell("writer", WRITE_TEN_MIB + IDLE_SCRIPT));

          await()
              .untilAsserted(
                  () -> {
                    assertThat(getStats(writer).getWritableLayer().getUsedBytes().getValue())
                        .isBetween(10 * MIB, 11 * MIB);
                    long images = getLayerStoreUsage() - 20 * MIB;
                    assertThat(getImageFsUsage().getUsedBytes().getValue())
                        .as("busybox and pause, unpacked and as downloaded")
                        .isBetween(images - MIB / 2, images);
                  });
        });
  }

  @Test
  @Tag("latest")
  void writableLayerOnVfsDriverUsesSizeFromDocker() {
    runOnEngineWithFlag(
        "--storage-driver=vfs",
        () -> {
          PodContainer writer =
              cri.runPod("writer")
                  .startContainer(
                      shell(
                          "writer",
                          "head -c 10485760 /dev/zero >/file; echo done; " + IDLE_SCRIPT));
          writer.awaitOutput("done");
          // The next measurement would be a minute away.
          server.restart();

          await()
              .untilAsserted(
                  () ->
                      assertThat(getStats(writer).getWritableLayer().getUsedBytes().getValue())
                          .isBetween(10 * MIB, 11 * MIB));
        });
  }

  private static Path getVolumePath(PodContainer container) {
    return Docker.inspectContainer(container.id())
        .get("Mounts")
        .valueStream()
        .filter(mount -> mount.get("Destination").asText().equals("/data"))
        .map(mount -> Path.of(mount.get("Source").asText()))
        .findAny()
        .orElseThrow();
  }

  private Path getImageFsDirectory() {
    return Path.of(getImageFsUsage().getFsId().getMountpoint());
  }

  /** The size of all image and container layers, and of the containerd store's blobs. */
  private long getLayerStoreUsage() {
    Path layers = getImageFsDirectory();
    Path blobs = layers.resolveSibling(CONTENT_DIRECTORY);
    return getDiskUsage(layers) + (Files.exists(blobs) ? getDiskUsage(blobs) : 0);
  }

  private static long getDiskUsage(Path directory) {
    return Long.parseLong(Shell.run("du", "-sxB1", directory.toString()).split("\t", 2)[0]);
  }

  private void runOnEngineWithFlag(String flag, Runnable test) {
    Docker.stopDaemon();
    try {
      Docker.startDaemon(flag, "--data-root=" + Node.createTempDirectory("docker"));
      server.restart();
      test.run();
    } finally {
      cri.removeAllPods();
      Docker.stopDaemon();
      Docker.startDaemon();
      server.restart();
    }
  }

  private FilesystemUsage getImageFsUsage() {
    return cri.getImageService()
        .imageFsInfo(ImageFsInfoRequest.getDefaultInstance())
        .getImageFilesystems(0);
  }
}
