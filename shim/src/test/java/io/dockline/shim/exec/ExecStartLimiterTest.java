package io.dockline.shim.exec;

import static org.assertj.core.api.Assertions.assertThat;

import java.time.Duration;
import java.util.concurrent.FutureTask;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

@Timeout(30)
class ExecStartLimiterTest {
  private final ExecStartLimiter limiter = new ExecStartLimiter(4, Duration.ofHours(1));

  private record Waiter(Thread thread, FutureTask<ExecStartLimiter.Permit> permit) {}

  @Test
  void acquirePermitLimitsOneContainerToHalfOfThePermits() throws Exception {
    ExecStartLimiter.Permit first = limiter.acquirePermit("hung");
    limiter.acquirePermit("hung");
    Waiter third = startWaiter("hung");

    limiter.acquirePermit("other");
    limiter.acquirePermit("other");
    first.close();
    assertThat(third.permit().get()).isNotNull();
  }

  @Test
  void closingPermitTwiceReleasesItOnce() throws Exception {
    ExecStartLimiter.Permit first = limiter.acquirePermit("a");
    limiter.acquirePermit("b");
    limiter.acquirePermit("c");
    limiter.acquirePermit("d");
    first.close();
    first.close();
    limiter.acquirePermit("e");
    assertThat(startWaiter("f").permit()).isNotDone();
  }

  @Test
  void interruptedAcquirePermitLeaksNoPermit() throws Exception {
    ExecStartLimiter.Permit first = limiter.acquirePermit("a");
    ExecStartLimiter.Permit second = limiter.acquirePermit("a");
    limiter.acquirePermit("b");
    limiter.acquirePermit("b");
    Waiter cancelled = startWaiter("c");
    cancelled.thread().interrupt();
    cancelled.thread().join();
    first.close();
    second.close();

    limiter.acquirePermit("c");
    assertThat(limiter.acquirePermit("c")).isNotNull();
  }

  @Test
  void permitExpiresAfterTimeout() throws Exception {
    ExecStartLimiter expiringLimiter = new ExecStartLimiter(2, Duration.ofMillis(20));
    expiringLimiter.acquirePermit("hung");
    assertThat(expiringLimiter.acquirePermit("hung")).isNotNull();
  }

  /** Returns once the new thread is blocked or has its permit. */
  private Waiter startWaiter(String container) throws InterruptedException {
    FutureTask<ExecStartLimiter.Permit> permit =
        new FutureTask<>(() -> limiter.acquirePermit(container));
    Thread thread = Thread.startVirtualThread(permit);
    while (thread.getState() != Thread.State.WAITING && !permit.isDone()) {
      Thread.sleep(1);
    }
    return new Waiter(thread, permit);
  }
}
