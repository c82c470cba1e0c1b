package io.dockline.test.packaging;

import static io.dockline.test.fixture.Shell.runBash;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.test.fixture.Docker;
import io.dockline.test.fixture.Node;
import io.dockline.test.fixture.PodContainer;
import io.dockline.test.fixture.Server;
import io.dockline.test.fixture.Shell;
import java.nio.file.Files;
import java.nio.file.Path;

/** The OCI runtime wrapper, as a packaged program's {@code setup} installs it. */
final class InstalledWrapper implements AutoCloseable {
  static final Path FILE = Path.of("/etc/docker/dockline-oci-runtime");

  private final boolean wasInstalled = Files.exists(FILE);
  private final Path savedDirectory = Node.createTempDirectory("etc-docker");

  /** Replaces the node's wrapper, if it has one. Live restore stays off. */
  InstalledWrapper(String executable) {
    runBash(
        """
        mkdir -p /etc/docker
        cd /etc/docker
        cp -aT . %s
        rm -f %s
        config=$(cat daemon.json || echo {})
        jq '."live-restore" = false' <<<"$config" >daemon.json
        """
            .formatted(savedDirectory, FILE));
    Shell.run(executable, "setup");
  }

  /** Uses only Docker. {@code container} must be running, and exit with code 0 on SIGTERM. */
  void assertDockerExecsStopsAndRemoves(PodContainer container) {
    String id = container.id();
    assertThat(Docker.inspectContainer(id).at("/HostConfig/Runtime").asText())
        .isEqualTo("dockline");

    assertThat(Shell.run("docker", "exec", id, "echo", "alive")).isEqualTo("alive\n");
    Shell.run("docker", "stop", "-t", "120", id);
    assertThat(Shell.run("docker", "wait", id)).isEqualTo("0\n");
    Shell.run("docker", "rm", id);
    assertThat(Docker.listContainerIds()).doesNotContain(id);
  }

  /** Restores the node's Docker configuration. */
  @Override
  public void close() {
    if (!wasInstalled) {
      Shell.run(Server.getExecutable(), "setup", "--undo");
    }
    runBash("rm -f /etc/docker/daemon.json*; cp -aT " + savedDirectory + " /etc/docker");
  }
}
