package io.dockline.test.fault;

import static io.dockline.test.fixture.Node.await;
import static java.time.Duration.ofMinutes;
import static java.time.Duration.ofSeconds;
import static org.assertj.core.api.Assertions.assertThat;

import java.util.Random;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** Long randomized runs, each with a new seed. */
@Tag("soak")
class SoakIT extends FaultTest {
  private record ResourceUsage(int descriptorCount, long threadCount, long rssAnonKib) {}

  @Test
  void fiveHundredKillsUnderLoadLoseNoStateAndLeakNothing() {
    new RandomizedTestRunner(new Random().nextLong()).run(4, 100, 500, ofMinutes(70));
  }

  @Test
  void twoThousandLifecyclesDoNotGrowResourceUsage() {
    RandomizedTestRunner runner = new RandomizedTestRunner(new Random().nextLong());
    runner.run(8, 400, 0, ofMinutes(20));
    ResourceUsage baseline = measureResourceUsage();

    runner.run(8, 1600, 0, ofMinutes(50));

    ResourceUsage busy = measureResourceUsage();
    System.out.println("after 400 lifecycles: " + baseline + "; after 2000: " + busy);
    // A busy node is never idle, so memory must also be reclaimed under load.
    assertThat(busy.rssAnonKib()).isLessThanOrEqualTo(baseline.rssAnonKib() * 3 / 2);
    await(ofMinutes(2))
        .pollInterval(ofSeconds(1))
        .untilAsserted(
            () -> {
              ResourceUsage now = measureResourceUsage();
              assertThat(now.descriptorCount())
                  .isLessThanOrEqualTo(baseline.descriptorCount() + 10);
              assertThat(now.threadCount()).isLessThanOrEqualTo(baseline.threadCount() + 5);
              assertThat(now.rssAnonKib()).isLessThanOrEqualTo(baseline.rssAnonKib() * 5 / 4);
            });
  }

  private ResourceUsage measureResourceUsage() {
    return new ResourceUsage(
        server.countOpenFileDescriptors(),
        server.readStatusField("Threads"),
        server.getAnonymousRssKib());
  }
}
