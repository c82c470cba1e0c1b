package io.dockline.test.core;

import static io.dockline.test.fixture.ContainerSpec.shell;
import static io.dockline.test.fixture.ContainerSpec.sleeper;
import static io.dockline.test.fixture.GrpcAssertions.catchStatus;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.test.fixture.BlockDevice;
import io.dockline.test.fixture.ContainerSpec;
import io.dockline.test.fixture.Node;
import io.dockline.test.fixture.NodeTest;
import io.dockline.test.fixture.Pod;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** Mounts and block volumes. */
@Tag("socket")
class VolumeIT extends NodeTest {
  private Pod pod;

  @BeforeEach
  void runPod() {
    pod = cri.runPod("volumes");
  }

  @Test
  void mountsAcceptMissingSymlinkedAndPunctuatedPaths() throws IOException {
    Path directory = Node.createTempDirectory("mounts");
    Path missing = directory.resolve("not/there");
    Path punctuated = Files.createDirectory(directory.resolve("a:b, c"));
    Path target = Files.createDirectory(directory.resolve("target"));
    ContainerSpec spec =
        shell(
                "app",
                "echo 1 >/missing/f; echo 2 >/x:y/f; echo 3 >/linked/f; cat /host"
                    + punctuated.getParent()
                    + "/target/f")
            .mount(missing, "/missing")
            .mount(punctuated, "/x:y")
            .mount(Files.createSymbolicLink(directory.resolve("link"), target), "/linked")
            .mount(Path.of("/"), "/host");

    assertThat(pod.runAndGetStdout(spec)).isEqualTo("3\n");

    assertThat(missing.resolve("f")).hasContent("1");
    assertThat(punctuated.resolve("f")).hasContent("2");
    assertThat(
            cri.getContainer(cri.listContainers().getFirst().getId()).getStatus().getMountsList())
        .isEqualTo(pod.buildCreateRequest(spec).getConfig().getMountsList());
  }

  @Test
  void readonlyMountRejectsWrites() throws IOException {
    Path directory = Node.createTempDirectory("read-only");
    Files.writeString(directory.resolve("f"), "original\n");
    ContainerSpec spec =
        shell("app", "! sh -c 'echo lost >/data/f' && cat /data/f")
            .mount(directory, "/data")
            .with(c -> c.getMountsBuilder(0).setReadonly(true));

    assertThat(pod.runAndGetStdout(spec)).isEqualTo("original\n");
  }

  @Test
  @Tag("vm")
  void blockDeviceEnforcesRequestedPermissions() {
    try (BlockDevice disk = BlockDevice.create()) {
      String writeCommand = "printf %s | dd of=/dev/xvda conv=fsync";

      pod.runAndGetStdout(withDevice(shell("writer", writeCommand.formatted("first")), disk, "rw"));
      String readerOutput =
          pod.runAndGetStdout(
              withDevice(
                  shell(
                      "reader", "! " + writeCommand.formatted("other") + " && head -c5 /dev/xvda"),
                  disk,
                  "r"));

      assertThat(readerOutput).isEqualTo("first");
      assertThat(disk.readPrefix(5)).isEqualTo("first");
    }
  }

  @Test
  void missingDeviceFailsWithItsPath() {
    ContainerSpec spec =
        sleeper("app")
            .with(
                c ->
                    c.addDevicesBuilder()
                        .setHostPath("/dev/absent")
                        .setContainerPath("/dev/xvda")
                        .setPermissions("r"));

    assertThat(catchStatus(() -> pod.startContainer(spec)).getDescription())
        .contains("/dev/absent");
  }

  static ContainerSpec withDevice(ContainerSpec spec, BlockDevice disk, String permissions) {
    return spec.with(
        c ->
            c.addDevicesBuilder()
                .setHostPath(disk.link().toString())
                .setContainerPath("/dev/xvda")
                .setPermissions(permissions));
  }
}
