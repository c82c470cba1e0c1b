package io.dockline.test.fault;

import static io.dockline.test.fixture.BackgroundTasks.runInBackground;
import static io.dockline.test.fixture.Node.scaleTimeout;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.test.fixture.Server;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Semaphore;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.Supplier;
import java.util.stream.IntStream;

/**
 * Runs {@link RandomClient}s, a {@link RandomFaultInjector} and a {@link CanaryPod} concurrently.
 * Set {@code DOCKLINE_TEST_SEED} to reproduce a run.
 */
final class RandomizedTestRunner {
  private final long seed;
  private final Random seedGenerator;
  private final AtomicInteger lifecycleCount = new AtomicInteger();
  private final AtomicInteger killCount = new AtomicInteger();
  private final AtomicReference<Throwable> failure = new AtomicReference<>();

  private interface Step {
    void run() throws InterruptedException;
  }

  RandomizedTestRunner(long defaultSeed) {
    seed =
        Long.parseLong(
            System.getenv().getOrDefault("DOCKLINE_TEST_SEED", String.valueOf(defaultSeed)));
    seedGenerator = new Random(seed);
    System.out.println("random test: DOCKLINE_TEST_SEED=" + seed);
  }

  /**
   * Runs until both minimum counts are targetsReached, and fails if that exceeds {@code timeout}.
   */
  void run(int clientCount, int minLifecycleCount, int minKillCount, Duration timeout) {
    Instant start = Instant.now();
    lifecycleCount.set(0);
    killCount.set(0);
    Semaphore completedMutations = new Semaphore(0);
    CanaryPod canary = new CanaryPod(Server.getInstance().getClient());
    List<RandomClient> clients =
        IntStream.range(0, clientCount)
            .mapToObj(
                i -> new RandomClient(i, new Random(seedGenerator.nextLong()), completedMutations))
            .toList();
    RandomFaultInjector faultInjector =
        new RandomFaultInjector(new Random(seedGenerator.nextLong()), completedMutations);
    List<Step> steps = new ArrayList<>();
    for (RandomClient client : clients) {
      steps.add(
          () -> {
            client.runPodLifecycle();
            if (lifecycleCount.incrementAndGet() % 50 == 0) {
              System.out.println("random test: " + formatSummary(start));
            }
          });
    }
    steps.add(
        () -> {
          boolean kill = killCount.get() < minKillCount;
          faultInjector.injectFault(kill);
          killCount.addAndGet(kill ? 1 : 0);
        });
    steps.add(
        () -> {
          canary.assertListsConsistent();
          Thread.sleep(50);
        });

    Supplier<Boolean> targetsReached =
        () -> lifecycleCount.get() >= minLifecycleCount && killCount.get() >= minKillCount;
    Supplier<Boolean> done =
        () -> targetsReached.get() || Instant.now().isAfter(start.plus(scaleTimeout(timeout)));
    steps.stream()
        .map(step -> runInBackground(() -> repeatUntilDone(step, done)))
        .toList()
        .forEach(CompletableFuture::join);
    clients.forEach(RandomClient::close);

    String summary = formatSummary(start);
    System.out.println("random test: " + summary);
    if (failure.get() != null) {
      throw new AssertionError(summary, failure.get());
    }
    assertThat(targetsReached.get()).as(summary).isTrue();
    Server.getInstance().start();
    canary.assertUnaffected();
    Server.getInstance().getClient().removeAllPods();
  }

  private String formatSummary(Instant start) {
    return "seed %d: %s lifecycles and %s kills in %d s"
        .formatted(
            seed, lifecycleCount, killCount, Duration.between(start, Instant.now()).toSeconds());
  }

  private void repeatUntilDone(Step step, Supplier<Boolean> done) {
    try {
      while (failure.get() == null && !done.get()) {
        step.run();
      }
    } catch (InterruptedException | RuntimeException | AssertionError e) {
      failure.compareAndSet(null, e);
    }
  }
}
