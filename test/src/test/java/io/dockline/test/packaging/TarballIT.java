package io.dockline.test.packaging;

import static io.dockline.test.fixture.Node.await;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.test.fixture.ContainerSpec;
import io.dockline.test.fixture.CriClient;
import io.dockline.test.fixture.LeakDetector;
import io.dockline.test.fixture.Node;
import io.dockline.test.fixture.Pod;
import io.dockline.test.fixture.PodContainer;
import io.dockline.test.fixture.Server;
import io.dockline.test.fixture.Shell;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

@Tag("latest")
class TarballIT {
  private static Path installDirectory;
  private static Path link;

  @BeforeAll
  static void extractTarball() throws IOException {
    Path directory = Node.createTempDirectory("path with spaces");
    Shell.run(
        "tar", "-xzf", Packages.forHost().findTarball().toString(), "-C", directory.toString());
    installDirectory = directory.resolve("dockline");
    link =
        Files.createSymbolicLink(
            Node.createTempDirectory("bin").resolve("dockline"), getExecutable());
  }

  @Test
  void serverWithNoexecTempDirectoryRunsPodFromBundledFiles() throws Exception {
    Server.getInstance().kill();
    Path tempDirectory = Node.createTempDirectory("noexec");
    Shell.run("mount", "-t", "tmpfs", "-o", "noexec", "tmpfs", tempDirectory.toString());
    Path log = Node.getDirectory().resolve("tarball.log");
    Process server =
        new ProcessBuilder(
                "env",
                "-i",
                "PATH=/usr/sbin:/usr/bin:/sbin:/bin",
                "TMPDIR=" + tempDirectory,
                "DOCKLINE_JAVA_OPTS=-Djava.io.tmpdir=" + tempDirectory,
                link.toString())
            .directory(tempDirectory.toFile())
            .redirectErrorStream(true)
            .redirectOutput(log.toFile())
            .start();
    try (CriClient cri = CriClient.connect(Server.SOCKET)) {
      await().until(() -> cri.isConnected() && cri.getCondition("RuntimeReady").getStatus());
      Pod pod = cri.runPod("tarball");
      assertThat(pod.runAndGetStdout(ContainerSpec.shell("greet", "echo hello")))
          .isEqualTo("hello\n");
      pod.stop().remove();

      assertThat(listMappedFiles(server.pid()))
          .contains(
              installDirectory + "/runtime/lib/server/libjvm.so",
              installDirectory + "/cache/dockline.aot")
          .anyMatch(file -> file.startsWith(installDirectory + "/lib/native/libnetty"))
          .noneMatch(file -> file.startsWith(Path.of("target").toAbsolutePath().toString()));
      assertThat(log).content().doesNotContain("WARNING:", "[warning]");
    } finally {
      server.destroyForcibly().waitFor();
      Shell.run("umount", tempDirectory.toString());
    }
  }

  @Test
  void copyWithNewModificationTimesRunsWithoutWarnings() {
    Path copy = Node.createTempDirectory("copy").resolve("dockline");
    Shell.run("cp", "-r", installDirectory.toString(), copy.toString());

    Shell.Result result = Shell.tryRun(copy + "/bin/dockline", "--version");

    assertThat(result.stdout())
        .startsWith("dockline ")
        .isEqualTo(Shell.run(getExecutable().toString(), "--version"));
    assertThat(result.stderr()).isEmpty();
    assertThat(result.exitCode()).isZero();
  }

  @Test
  void dockerControlsRunningContainersAfterInstallationIsMovedAndRemoved() throws Exception {
    Server.getInstance().kill();
    Path directory = Node.createTempDirectory("removed");
    Shell.run("cp", "-al", installDirectory.toString(), directory + "/first");
    String executable = directory + "/first/bin/dockline";
    InstalledWrapper wrapper = new InstalledWrapper(executable);
    Process server =
        new ProcessBuilder(executable)
            .redirectErrorStream(true)
            .redirectOutput(Node.getDirectory().resolve("removed.log").toFile())
            .start();
    try (CriClient cri = CriClient.connect(Server.SOCKET)) {
      await().until(() -> cri.isConnected() && cri.getCondition("RuntimeReady").getStatus());
      Pod pod = cri.runPod("removed");
      PodContainer first = pod.startContainer(ContainerSpec.sleeper("first"));
      PodContainer second = pod.startContainer(ContainerSpec.sleeper("second"));
      server.destroyForcibly().waitFor();

      Files.move(directory.resolve("first"), directory.resolve("second"));
      wrapper.assertDockerExecsStopsAndRemoves(first);
      Shell.run("rm", "-r", directory + "/second");
      wrapper.assertDockerExecsStopsAndRemoves(second);
    } finally {
      server.destroyForcibly().waitFor();
      Server.getInstance().start();
      Server.getInstance().getClient().removeAllPods();
      wrapper.close();
    }
    LeakDetector.assertNoLeaks();
  }

  private static Path getExecutable() {
    return installDirectory.resolve("bin/dockline");
  }

  private static List<String> listMappedFiles(long pid) throws IOException {
    return Files.readAllLines(Path.of("/proc/" + pid + "/maps")).stream()
        .filter(line -> line.contains("/"))
        .map(line -> line.substring(line.indexOf('/')))
        .distinct()
        .toList();
  }
}
