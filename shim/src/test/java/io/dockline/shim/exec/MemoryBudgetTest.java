package io.dockline.shim.exec;

import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;

import java.util.concurrent.FutureTask;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

@Timeout(30)
class MemoryBudgetTest {
  private static final int MIB = 1 << 20;

  private final MemoryBudget budget = new MemoryBudget(8 * MIB);

  @Test
  void tryReserveBytesLeavesQuarterOfCapacityToSmallReservations() {
    MemoryBudget.Reservation large = budget.createReservation();

    assertThat(large.tryReserveBytes(6 * MIB)).isTrue();
    assertThat(large.tryReserveBytes(1)).isFalse();
    assertThat(budget.createReservation().tryReserveBytes(MIB)).isTrue();
    assertThat(budget.createReservation().tryReserveBytes(MIB)).isTrue();
    assertThat(budget.createReservation().tryReserveBytes(1)).isFalse();
  }

  @Test
  void reserveBytesWaitsForReleaseWithoutBlockingSmallReservations() throws Exception {
    MemoryBudget.Reservation holder = budget.createReservation();
    holder.reserveBytes(6 * MIB);
    FutureTask<Boolean> waiter =
        new FutureTask<>(
            () -> {
              budget.createReservation().reserveBytes(2 * MIB);
              return true;
            });
    Thread.startVirtualThread(waiter);
    await().until(budget::hasWaiters);

    budget.createReservation().reserveBytes(200_000);
    assertThat(waiter).isNotDone();
    holder.close();

    assertThat(waiter.get()).isTrue();
    assertThat(budget.hasWaiters()).isFalse();
  }
}
