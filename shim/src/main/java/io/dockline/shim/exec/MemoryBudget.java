package io.dockline.shim.exec;

import com.google.errorprone.annotations.concurrent.GuardedBy;

/**
 * Limits the total bytes that concurrent calls hold. A quarter of the capacity is available only to
 * reservations of up to 1 MiB, and waiters are not queued, so large reservations never delay small
 * ones. Thread-safe.
 */
final class MemoryBudget {
  private static final int MAX_SMALL_RESERVATION_BYTES = 1 << 20;

  private final long capacityBytes;

  @GuardedBy("this")
  private long usedBytes;

  @GuardedBy("this")
  private int waiterCount;

  MemoryBudget(long capacityBytes) {
    this.capacityBytes = capacityBytes;
  }

  Reservation createReservation() {
    return new Reservation();
  }

  /** Whether a thread is blocked in {@link Reservation#reserveBytes}. */
  synchronized boolean hasWaiters() {
    return waiterCount > 0;
  }

  /** One holder's share of the budget. It starts empty, and {@link #close} releases all of it. */
  final class Reservation implements AutoCloseable {
    @GuardedBy("MemoryBudget.this")
    private long reservedBytes;

    /** Adds {@code byteCount} to this reservation if the budget allows it now. */
    boolean tryReserveBytes(long byteCount) {
      synchronized (MemoryBudget.this) {
        boolean isSmall = reservedBytes + byteCount <= MAX_SMALL_RESERVATION_BYTES;
        if (usedBytes + byteCount > (isSmall ? capacityBytes : capacityBytes / 4 * 3)) {
          return false;
        }
        usedBytes += byteCount;
        reservedBytes += byteCount;
        return true;
      }
    }

    /** Adds {@code byteCount} to this reservation, waiting until the budget allows it. */
    void reserveBytes(long byteCount) throws InterruptedException {
      synchronized (MemoryBudget.this) {
        waiterCount++;
        try {
          while (!tryReserveBytes(byteCount)) {
            MemoryBudget.this.wait();
          }
        } finally {
          waiterCount--;
        }
      }
    }

    @Override
    public void close() {
      synchronized (MemoryBudget.this) {
        usedBytes -= reservedBytes;
        reservedBytes = 0;
        MemoryBudget.this.notifyAll();
      }
    }
  }
}
