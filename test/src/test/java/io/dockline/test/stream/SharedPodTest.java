package io.dockline.test.stream;

import static io.dockline.test.fixture.ContainerSpec.sleeper;

import io.dockline.test.fixture.CriClient;
import io.dockline.test.fixture.Pod;
import io.dockline.test.fixture.PodContainer;
import io.dockline.test.fixture.Server;
import io.dockline.test.fixture.Shell;
import java.util.List;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.TestInstance;

/** The base of tests that share one pod with an idle container, and can run concurrently. */
@TestInstance(TestInstance.Lifecycle.PER_CLASS)
abstract class SharedPodTest {
  final Server server = Server.getInstance();
  final CriClient cri = server.getClient();
  Pod pod;
  PodContainer app;

  @BeforeAll
  final void startPod() {
    server.start();
    pod = cri.runPod("streams");
    app = pod.startContainer(sleeper("app"));
  }

  @AfterAll
  final void removePods() {
    cri.removeAllPods();
    server.reset();
  }

  /** Returns the node's processes whose whole command line matches {@code pattern}. */
  static List<String> findProcesses(String pattern) {
    return Shell.tryRun("pgrep", "-afx", pattern).stdout().lines().toList();
  }
}
