package io.dockline.test.fault;

import static java.time.Duration.ofMinutes;

import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** A short randomized run with a fixed seed. */
@Tag("fault")
class RandomIT extends FaultTest {
  @Test
  void randomRpcsCancellationsKillsAndFaultsPreserveInvariants() {
    new RandomizedTestRunner(1).run(4, 30, 8, ofMinutes(5));
  }
}
