package io.dockline.shim.exec;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.Test;

class ProcessTagTest {
  private static final ProcessTag TAG = new ProcessTag(50_003, 1000);

  @Test
  void filterTaggedReturnsProcessesWithSameSlack() {
    HostProcess tagged = createProcess(50_003, 1000);
    List<HostProcess> candidates =
        List.of(createProcess(50_000, 1), tagged, createProcess(50_005, 1001));

    assertThat(TAG.filterTagged(candidates, HostProcess::pid)).containsExactly(tagged);
  }

  @Test
  void filterTaggedSparesDaemonOfEarlierCommandAndItsNewWorkers() {
    List<HostProcess> candidates = List.of(createProcess(50_003, 999), createProcess(50_003, 1001));

    assertThat(TAG.filterTagged(candidates, HostProcess::pid)).isEmpty();
  }

  @Test
  void acquireReturnsDistinctOddSlacks() throws IOException {
    List<ProcessTag> tags = new ArrayList<>();
    for (int i = 0; i < 2000; i++) {
      tags.add(ProcessTag.acquire());
    }
    tags.forEach(ProcessTag::release);

    assertThat(tags)
        .extracting(ProcessTag::timerSlackNanos)
        .doesNotHaveDuplicates()
        .allMatch(slack -> slack % 2 == 1 && slack > 50_000 && slack < 116_000);
  }

  @Test
  void acquireReturnsTagThatIsNoNewerThanLaterProcess() throws IOException {
    ProcessTag tag = ProcessTag.acquire();
    tag.release();
    Process later = new ProcessBuilder("cat").start();
    try {
      assertThat(HostProcess.find((int) later.pid()).orElseThrow().startTime())
          .isBetween(tag.createdAtTicks(), tag.createdAtTicks() + 60 * 100);
    } finally {
      later.destroyForcibly();
    }
  }

  /** The PID stands in for the timer slack. */
  private static HostProcess createProcess(int slackNanos, long startTime) {
    return new HostProcess(slackNanos, startTime, false, 1, 1, 1, -1);
  }
}
