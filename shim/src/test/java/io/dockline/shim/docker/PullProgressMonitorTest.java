package io.dockline.shim.docker;

import static org.assertj.core.api.Assertions.assertThat;

import java.time.Duration;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import org.junit.jupiter.api.Test;

class PullProgressMonitorTest {
  private static final Duration DEADLINE = Duration.ofMinutes(1);
  private static final Duration UNPACK_TIMEOUT = Duration.ofHours(1);

  private final Set<PullProgressMonitor> activePulls = new HashSet<>();
  private final List<Duration> timeouts = new ArrayList<>();
  private final PullProgressMonitor pull =
      new PullProgressMonitor(DEADLINE, activePulls, timeouts::add, "present"::equals);
  private final PullProgressMonitor other =
      new PullProgressMonitor(DEADLINE, activePulls, _ -> {}, _ -> false);

  @Test
  void repeatedMessageDoesNotResetTimeout() {
    sendMessage("a", "Downloading", 1);
    sendMessage("a", "Downloading", 1);
    sendMessage("a", "Downloading", 2);

    assertThat(timeouts).containsExactly(DEADLINE, DEADLINE);
  }

  @Test
  void unpackTimeoutDoesNotApplyWhileOnlyDownloading() {
    sendMessage("a", "Pulling fs layer", 0);
    sendMessage("b", "Pulling fs layer", 0);
    sendMessage("a", "Extracting", 5);
    sendMessage("b", "Downloading", 1);
    sendMessage("a", "Pull complete", 0);
    sendMessage("b", "Download complete", 0);
    sendMessage("b", "Pull complete", 0);

    assertThat(timeouts)
        .containsExactly(
            DEADLINE, DEADLINE, UNPACK_TIMEOUT, UNPACK_TIMEOUT, DEADLINE, UNPACK_TIMEOUT, DEADLINE);
  }

  @Test
  void downloadedManifestKeepsProgressDeadline() {
    sendMessage("manifest", "Download complete", 0);

    assertThat(timeouts).containsExactly(DEADLINE);
  }

  @Test
  void progressOfOtherPullResetsTimeoutOnlyWhileWaiting() {

    sendMessage("a", "Waiting", 0);
    other.onMessage("x", "Downloading", 1);
    assertThat(timeouts).hasSize(2);

    sendMessage("a", "Downloading", 1);
    other.onMessage("x", "Downloading", 2);
    assertThat(timeouts).hasSize(3);
  }

  @Test
  void progressOfOtherPullResetsTimeoutBeforeFirstMessageButNotAfterClose() {
    other.onMessage("x", "Downloading", 1);
    pull.close();
    other.onMessage("x", "Downloading", 2);

    assertThat(timeouts).containsExactly(DEADLINE);
  }

  @Test
  void layerThatIsAlreadyDownloadedGetsUnpackTimeoutUnlessAnotherIsQueued() {
    sendMessage("present", "Pulling fs layer", 0);
    sendMessage("missing", "Pulling fs layer", 0);

    assertThat(timeouts).containsExactly(UNPACK_TIMEOUT, DEADLINE);
  }

  private void sendMessage(String layer, String status, long bytes) {
    pull.onMessage(layer, status, bytes);
  }
}
