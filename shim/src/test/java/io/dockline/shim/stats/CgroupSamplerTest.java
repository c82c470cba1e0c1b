package io.dockline.shim.stats;

import static org.assertj.core.api.Assertions.assertThat;

import java.time.Duration;
import java.util.Optional;
import java.util.concurrent.atomic.AtomicLong;
import org.junit.jupiter.api.Test;

class CgroupSamplerTest {
  @Test
  void takeSampleAfterWallClockStepsBackFollowsTheClock() {
    AtomicLong clock = new AtomicLong(Duration.ofDays(1).toNanos());
    CgroupSampler sampler = new CgroupSampler(Optional::empty, clock::get);
    assertThat(sampler.takeSample().timestamp()).isEqualTo(clock.get());

    clock.addAndGet(-Duration.ofHours(1).toNanos());
    assertThat(sampler.takeSample().timestamp()).isEqualTo(clock.get());

    clock.addAndGet(Duration.ofSeconds(10).toNanos());
    assertThat(sampler.takeSample().timestamp()).isEqualTo(clock.get());
  }
}
