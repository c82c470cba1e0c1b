package io.dockline.shim.stats;

import static io.dockline.cgroups.CgroupStats.ABSENT;
import static org.assertj.core.api.Assertions.assertThat;

import java.util.Random;
import org.junit.jupiter.api.Test;

class CpuRateCalculatorTest {
  private static final long SECOND = 1_000_000_000;

  @Test
  void addSampleUnderSteadyLoadReturnsSameRateAtAnyInterval() {
    Random random = new Random(4);
    CpuRateCalculator rate = new CpuRateCalculator();
    assertThat(rate.addSample(0, 0)).isEqualTo(ABSENT);
    long monotonicNanos = 0;
    for (int i = 0; i < 1000; i++) {
      monotonicNanos += 4 * (1 + random.nextLong(SECOND));
      assertThat(rate.addSample(monotonicNanos, monotonicNanos / 4)).isEqualTo(SECOND / 4);
    }
  }

  @Test
  void addSampleAveragesBurstBetweenCloseSamples() {
    CpuRateCalculator rate = new CpuRateCalculator();
    rate.addSample(0, 0);
    rate.addSample(9 * SECOND + SECOND / 2, 0);

    assertThat(rate.addSample(10 * SECOND, SECOND / 2)).isEqualTo(SECOND / 20);
  }

  @Test
  void addSampleAfterCounterResetReturnsAbsent() {
    CpuRateCalculator rate = new CpuRateCalculator();
    rate.addSample(0, 500);

    assertThat(rate.addSample(SECOND, 100)).isEqualTo(ABSENT);
  }
}
