package io.dockline.test.core;

import static io.dockline.test.fixture.ContainerSpec.shell;
import static java.time.Duration.ofMinutes;
import static java.time.Duration.ofSeconds;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.api.v1.ContainerStatus;
import io.dockline.test.fixture.NodeTest;
import io.dockline.test.fixture.PodContainer;
import java.time.Duration;
import java.time.Instant;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** StopContainer with a grace period that exceeds all of the server's internal timeouts. */
@Tag("slow")
class LongStopIT extends NodeTest {
  @Test
  void stopContainerWithLongGracePeriodKillsOnlyWhenItExpires() {
    PodContainer ignoresSigterm =
        cri.runPod("long-grace-period").startContainer(shell("ignores-sigterm", "exec sleep 1000"));
    Instant stopRequestedAt = Instant.now();

    ContainerStatus status =
        ignoresSigterm.withClient(cri.withDeadline(ofMinutes(5))).stop(150).getStatus();

    assertThat(status.getExitCode()).isEqualTo(137);
    assertThat(Duration.between(stopRequestedAt, Instant.ofEpochSecond(0, status.getFinishedAt())))
        .isBetween(ofSeconds(150), ofSeconds(170));
  }
}
