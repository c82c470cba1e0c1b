package io.dockline.test.fault;

import io.dockline.test.fixture.DockerProxy;
import io.dockline.test.fixture.Fault;
import io.dockline.test.fixture.Server;
import java.util.List;
import java.util.Random;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;

/** Injects random faults into the server, the Docker socket and the CNI plugins. */
final class RandomFaultInjector {
  private static final List<String> REQUEST_PATTERNS =
      List.of(
          "POST /containers/create",
          "POST /containers/\\w+/start",
          "POST /containers/\\w+/(stop|kill|wait)",
          "DELETE /containers/",
          "GET /containers/\\w+/json",
          "GET /containers/json",
          "");

  private final DockerProxy docker = DockerProxy.getInstance();
  private final FaultInjectingPlugins plugins = FaultInjectingPlugins.getShared();
  private final Random random;
  private final Semaphore completedMutations;

  RandomFaultInjector(Random random, Semaphore completedMutations) {
    this.completedMutations = completedMutations;
    this.random = random;
  }

  /** Injects one fault for up to 600 ms, kills the server if {@code killServer}, and clears it. */
  void injectFault(boolean killServer) throws InterruptedException {
    switch (random.nextInt(8)) {
      case 0, 1, 2 ->
          docker.injectOnce(pickRandom(List.of(Fault.Kind.values())), pickRandom(REQUEST_PATTERNS));
      case 3 -> plugins.injectFailure(pickPluginStep(), "client*");
      case 4 -> plugins.injectStall(pickPluginStep(), "client*");
      case 5 -> docker.filterEvents(_ -> "");
      case 6 -> docker.closeEventStreams();
      default -> {}
    }
    Thread.sleep(random.nextInt(600));
    if (killServer) {
      Server.getInstance().kill();
    }
    docker.clearFaults();
    plugins.clearFaults();
    Server.getInstance().startAndAwaitSocket();
    // Paced by client progress, so that kills hit every lifecycle step on a slow machine too.
    completedMutations.drainPermits();
    completedMutations.tryAcquire(random.nextInt(5), 20, TimeUnit.SECONDS);
  }

  private String pickPluginStep() {
    return pickRandom(List.of("bridge", "portmap"))
        + pickRandom(List.of(".ADD", ".DEL"))
        + pickRandom(List.of(".before", ".after"));
  }

  private <T> T pickRandom(List<T> choices) {
    return choices.get(random.nextInt(choices.size()));
  }
}
