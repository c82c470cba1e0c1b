package io.dockline.shim.stats;

import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;

import java.io.IOException;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Collections;
import java.util.List;
import java.util.Optional;
import java.util.OptionalLong;
import java.util.Random;
import java.util.Set;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class DiskUsageTest {
  @TempDir Path directory;

  @Test
  void walkerMatchesDuOnUnusualTreesForAnySliceSize() throws Exception {
    runScript(
        """
        head -c 100000 /dev/urandom >file; ln file again; truncate -s 1G sparse; ln -s /usr out
        mkdir ... ..a .b; head -c 9000 /dev/urandom >"$(printf '\\377\\376')"; mkfifo pipe
        long=$(printf %0200d 0); for i in $(seq 30); do mkdir $long; cd $long; done; echo deep >file
        """);
    long bytes = Long.parseLong(runScript("du -sB1 . | cut -f1"));
    long inodes = Long.parseLong(runScript("du -s --inodes . | cut -f1"));
    Random random = new Random(4);
    try {
      for (int round = 0; round < 20; round++) {
        DiskUsageWalker walker =
            new DiskUsageWalker(List.of(directory.resolve("missing"), directory));
        boolean complete = false;
        while (!complete) {
          complete = walker.advance(1 + random.nextInt(20));
        }
        assertThat(List.of(walker.getUsage().bytes(), walker.getUsage().inodes()))
            .containsExactly(bytes, inodes);
      }
    } finally {
      // Its paths are too long for JUnit to remove.
      runScript("rm -rf ./*");
    }
  }

  @Test
  void schedulerMeasuresSmallTreeDuringLargeWalk() throws Exception {
    runScript("mkdir large small; echo data >small/file; cd large; seq 1000 | xargs touch");
    // The same directory a million times, so that the walk outlasts the test.
    WritableLayerUsageJob large =
        new WritableLayerUsageJob(
            () -> Collections.nCopies(1_000_000, directory.resolve("large")), OptionalLong::empty);
    WritableLayerUsageJob small =
        new WritableLayerUsageJob(() -> List.of(directory.resolve("small")), OptionalLong::empty);
    DiskUsageScheduler scheduler = new DiskUsageScheduler();
    try {
      scheduler.submitJob(large);
      scheduler.submitJob(small);
      await().until(() -> small.getUsage() != null && small.getUsage().inodes() == 2);
      runScript("echo more >small/other");

      await().atMost(Duration.ofSeconds(20)).until(() -> small.getUsage().inodes() == 3);
      assertThat(large.getUsage().inodes()).as("the count so far").isBetween(1000L, 999_000_000L);
    } finally {
      large.stop();
      small.stop();
    }
  }

  @Test
  void writableLayerJobDelayIsAtMostOnePeriod() {
    WritableLayerUsageJob layer =
        new WritableLayerUsageJob(() -> List.of(directory), OptionalLong::empty);
    for (int i = 0; i < 100; i++) {
      assertThat(layer.runSlice().orElseThrow())
          .isBetween(Duration.ofSeconds(1), Duration.ofSeconds(10));
    }
    layer.stop();
    assertThat(layer.runSlice()).isEmpty();
  }

  @Test
  void imageUsageFollowsAddedGrownAndRemovedLayers() throws Exception {
    runScript("mkdir -p one two own/diff; touch one/a own/diff/b");
    LayerStore store = new LayerStore("overlay2", false, directory, directory, directory);
    ImageUsageJob images =
        new ImageUsageJob(() -> Optional.of(store), _ -> Set.of(directory.resolve("own")));

    assertThat(countInodesAfterRound(images)).isEqualTo(3);
    runScript("touch two/unpacked");
    assertThat(countInodesAfterRound(images)).isEqualTo(4);
    runScript("rm -r one");
    assertThat(countInodesAfterRound(images)).isEqualTo(2);
  }

  private static long countInodesAfterRound(ImageUsageJob images) {
    Duration delay = Duration.ZERO;
    while (delay.isZero()) {
      delay = images.runSlice().orElseThrow();
    }
    return images.getUsage().inodes();
  }

  private String runScript(String script) throws IOException, InterruptedException {
    Process process =
        new ProcessBuilder("bash", "-ec", script).directory(directory.toFile()).start();
    String output = new String(process.getInputStream().readAllBytes()).strip();
    assertThat(process.waitFor()).isZero();
    return output;
  }
}
