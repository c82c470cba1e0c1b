package io.dockline.test.conformance;

import static io.dockline.test.fixture.ContainerSpec.shell;
import static io.dockline.test.fixture.ContainerSpec.sleeper;
import static io.dockline.test.fixture.GrpcAssertions.assertFailsWith;
import static io.dockline.test.fixture.Node.await;
import static io.grpc.Status.Code.DEADLINE_EXCEEDED;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.test.fixture.ContainerSpec;
import io.dockline.test.fixture.Node;
import io.dockline.test.fixture.NodeTest;
import io.dockline.test.fixture.Pod;
import io.dockline.test.fixture.Shell;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** A host path on a filesystem that never responds, as with an unreachable NFS server. */
@Tag("slow")
class UnresponsiveMountIT extends NodeTest {
  /** Holds a FUSE connection open, and reads no request. Its exit aborts the connection. */
  private static final String FUSE_SERVER =
      """
      exec 3<>/dev/fuse
      mount -ic -t fuse -o fd=3,rootmode=40000,user_id=0,group_id=0 unresponsive "$0"
      exec sleep 600
      """;

  @Test
  void createContainerOnUnresponsiveMountTimesOutAndOtherPodsRun() throws Exception {
    Path mountPoint = Node.createTempDirectory("fuse");
    Pod blocked = cri.runPod("blocked");
    cri.ensureImage(ContainerSpec.BUSYBOX_IMAGE);
    Process fuse = new ProcessBuilder("sh", "-ec", FUSE_SERVER, mountPoint.toString()).start();
    try (ExecutorService clients = Executors.newVirtualThreadPerTaskExecutor()) {
      try {
        await()
            .until(
                () ->
                    Files.readString(Path.of("/proc/self/mounts")).contains(mountPoint.toString()));
        List<Future<?>> creates =
            IntStream.range(0, 2 * Runtime.getRuntime().availableProcessors())
                .mapToObj(i -> sleeper("app" + i).mount(mountPoint.resolve("data"), "/data"))
                .<Future<?>>map(
                    spec ->
                        clients.submit(
                            () ->
                                assertFailsWith(
                                    DEADLINE_EXCEEDED,
                                    () -> blocked.createContainer(spec),
                                    "host_path",
                                    mountPoint.toString())))
                .toList();

        assertThat(cri.runPod("healthy").runAndGetStdout(shell("app", "echo started")))
            .isEqualTo("started\n");
        for (Future<?> create : creates) {
          create.get();
        }
        blocked.stop();
      } finally {
        fuse.destroyForcibly().waitFor();
        Shell.run("umount", "-lc", mountPoint.toString());
      }
    }
  }
}
