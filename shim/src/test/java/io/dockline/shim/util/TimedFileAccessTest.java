package io.dockline.shim.util;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.awaitility.Awaitility.await;

import java.io.IOException;
import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.jupiter.api.Test;

class TimedFileAccessTest {
  private final TimedFileAccess<String> access = new TimedFileAccess<>(Duration.ofSeconds(1));

  @Test
  void retriesOfBlockedAccessShareOneThreadAndOtherKeysProceed() throws IOException {
    CompletableFuture<String> filesystem = new CompletableFuture<>();
    AtomicInteger startCount = new AtomicInteger();
    TimedFileAccess.Access<String> blocked =
        () -> {
          startCount.incrementAndGet();
          return filesystem.join();
        };

    for (int attempt = 0; attempt < 100; attempt++) {
      assertThatThrownBy(() -> access.run("/nfs", blocked))
          .hasMessageContaining("/nfs timed out after 1s");
    }

    assertThat(startCount).hasValue(1);
    assertThat(access.run("/local", () -> "local")).isEqualTo("local");
    filesystem.complete("stale");
    await().ignoreExceptions().until(() -> access.run("/nfs", () -> "new").equals("new"));
  }
}
