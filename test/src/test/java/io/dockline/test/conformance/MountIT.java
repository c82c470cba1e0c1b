package io.dockline.test.conformance;

import static io.dockline.api.v1.MountPropagation.PROPAGATION_BIDIRECTIONAL;
import static io.dockline.api.v1.MountPropagation.PROPAGATION_HOST_TO_CONTAINER;
import static io.dockline.test.fixture.ContainerSpec.shell;
import static io.dockline.test.fixture.ContainerSpec.sleeper;
import static io.dockline.test.fixture.GrpcAssertions.assertFailsWith;
import static io.grpc.Status.Code.INVALID_ARGUMENT;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.api.v1.Mount;
import io.dockline.api.v1.MountPropagation;
import io.dockline.api.v1.RuntimeHandler;
import io.dockline.api.v1.StatusRequest;
import io.dockline.test.fixture.ContainerSpec;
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
import java.util.List;
import java.util.function.Consumer;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Propagation, recursive read-only mounts, nested mounts and image volumes. */
@Tag("socket")
class MountIT extends NodeTest {
  private static final String MARKER_IMAGE = "gcr.io/k8s-staging-cri-tools/test-image-1";

  private Pod pod;
  private Path hostDirectory;

  @BeforeEach
  void runPod() {
    pod = cri.runPod("mounts");
    hostDirectory = Node.createTempDirectory("mounts");
    Shell.runBash(
        "mount -t tmpfs x %1$s; mount --make-shared %1$s; mkdir %1$s/in %1$s/out"
            .formatted(hostDirectory));
  }

  @AfterEach
  void unmount() {
    cri.removeAllPods();
    Shell.run("umount", "-R", hostDirectory.toString());
  }

  @ParameterizedTest
  @CsvSource({
    "PROPAGATION_PRIVATE, false, false",
    "PROPAGATION_HOST_TO_CONTAINER, true, false",
    "PROPAGATION_BIDIRECTIONAL, true, true"
  })
  void mountEventsFollowPropagationMode(
      MountPropagation mode, boolean expectedInContainer, boolean expectedOnHost) {
    PodContainer app =
        pod.startContainer(
            addDataMount(sleeper("app"), m -> m.setPropagation(mode))
                .security(
                    s ->
                        s.setApparmorProfile("unconfined")
                            .getCapabilitiesBuilder()
                            .addAddCapabilities("SYS_ADMIN")));

    Shell.runBash("mount -t tmpfs x %1$s/in; touch %1$s/in/f".formatted(hostDirectory));
    app.runScript("mount -t tmpfs x /data/out && touch /data/out/f");

    assertThat(app.runScript("ls /data/in")).isEqualTo(expectedInContainer ? "f\n" : "");
    assertThat(Files.exists(hostDirectory.resolve("out/f"))).isEqualTo(expectedOnHost);
    assertThat(app.getStatus().getMounts(0).getPropagation()).isEqualTo(mode);
  }

  @Test
  void propagationOnPrivateHostMountIsRejected() {
    Shell.run("mount", "--make-private", hostDirectory.toString());

    for (MountPropagation mode :
        List.of(PROPAGATION_BIDIRECTIONAL, PROPAGATION_HOST_TO_CONTAINER)) {
      assertFailsWith(
          INVALID_ARGUMENT,
          () -> pod.createContainer(addDataMount(sleeper("app"), m -> m.setPropagation(mode))),
          "propagation",
          hostDirectory.toString());
    }
  }

  @Test
  void readOnlyIsRecursiveOnlyWhenRequestedAndSupported() {
    Shell.run("mount", "-t", "tmpfs", "x", hostDirectory + "/in");
    String writable = "for f in /data/f /data/in/f; do touch $f 2>/dev/null && echo $f; done; true";
    ContainerSpec nonRecursive = addDataMount(shell("flat", writable), m -> m.setReadonly(true));
    ContainerSpec recursive =
        addDataMount(shell("deep", writable), m -> m.setReadonly(true).setRecursiveReadOnly(true));
    RuntimeHandler handler =
        cri.getRuntimeService().status(StatusRequest.getDefaultInstance()).getRuntimeHandlers(0);

    assertThat(pod.runAndGetStdout(nonRecursive)).isEqualTo("/data/in/f\n");
    assertThat(handler.getFeatures().getRecursiveReadOnlyMounts())
        .isEqualTo(Node.getEngineMajorVersion() >= 25);
    if (Node.getEngineMajorVersion() >= 25) {
      assertThat(pod.runAndGetStdout(recursive)).isEmpty();
    } else {
      assertFailsWith(
          INVALID_ARGUMENT, () -> pod.createContainer(recursive), "recursive_read_only");
    }
  }

  @Test
  void childMountListedBeforeParentIsVisible() throws IOException {
    Path child = Node.createTempDirectory("child");
    Files.writeString(child.resolve("f"), "inner\n");

    assertThat(
            pod.runAndGetStdout(
                shell("app", "cat /data/in/f")
                    .mount(child, "/data/in")
                    .mount(hostDirectory, "/data")))
        .isEqualTo("inner\n");
  }

  @Test
  void imageVolumeIsReadOnlyOrRejectedByOlderEngine() {
    String image = cri.ensureImage(MARKER_IMAGE);
    ContainerSpec spec =
        shell("app", "cat /whole/marker /part/index.html; ! touch /whole/f 2>/dev/null")
            .with(
                c -> {
                  c.addMountsBuilder().setContainerPath("/whole").getImageBuilder().setImage(image);
                  c.addMountsBuilder()
                      .setContainerPath("/part")
                      .setImageSubPath("var/www")
                      .setPropagation(PROPAGATION_HOST_TO_CONTAINER)
                      .getImageBuilder()
                      .setImage(MARKER_IMAGE);
                });

    if (Node.getEngineMajorVersion() >= 28) {
      assertThat(pod.runAndGetStdout(spec)).isEqualTo("1=latest\nhello\n");
    } else {
      assertFailsWith(INVALID_ARGUMENT, () -> pod.createContainer(spec), "mounts.image");
    }
  }

  @Test
  void mountOverridesImageVolumeThatSymbolicLinkAliases() {
    PodContainer builder =
        pod.startContainer(
            shell("builder", "mkdir -p /opt/store-1.0/data; ln -s store-1.0/data /opt/store"));
    builder.awaitExit();
    Docker.post(
        "/commit?repo=registry.test/aliased&tag=1&container=" + builder.id(),
        "{\"Volumes\": {\"/opt/store-1.0/data\": {}}}");
    try (DerivedImage image = new DerivedImage(cri, "registry.test/aliased:1")) {
      // The mount's path is shorter than the volume's, so Docker would always mount it first.
      PodContainer app =
          pod.startContainer(
              image
                  .newContainerSpec("app")
                  .command("touch", "/opt/store/file")
                  .mount(hostDirectory, "/opt/store"));

      assertThat(app.awaitExit().getMounts(0).getContainerPath()).isEqualTo("/opt/store");
      assertThat(hostDirectory.resolve("file")).exists();
    }
  }

  private ContainerSpec addDataMount(ContainerSpec spec, Consumer<Mount.Builder> change) {
    return spec.mount(hostDirectory, "/data").with(c -> change.accept(c.getMountsBuilder(0)));
  }
}
