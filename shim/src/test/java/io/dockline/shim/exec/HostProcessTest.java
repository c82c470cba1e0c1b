package io.dockline.shim.exec;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.Random;
import org.junit.jupiter.api.Test;

class HostProcessTest {
  private static HostProcess parse(String name, String state, int threadCount) {
    String rest = "%s 2 3 4 34816 5 4194304 0 0 0 0 0 0 0 0 20 0 %d 0 9876543210 4096 1 0\n";
    return HostProcess.parse(7, "7 (" + name + ") " + rest.formatted(state, threadCount))
        .orElseThrow();
  }

  @Test
  void parseIgnoresSeparatorsInCommandName() {
    Random random = new Random(1);
    for (int round = 0; round < 1000; round++) {
      StringBuilder name = new StringBuilder();
      random.ints(random.nextInt(16), 0, 6).forEach(i -> name.append(") (Z1\n".charAt(i)));

      assertThat(parse(name.toString(), "S", 1))
          .isEqualTo(new HostProcess(7, 9876543210L, false, 2, 3, 4, 5));
    }
  }

  @Test
  void parseReportsZombieAsExitedOnlyWithoutOtherThreads() {
    assertThat(parse("java", "Z", 1).exited()).isTrue();
    assertThat(parse("java", "Z", 2).exited()).isFalse();
  }
}
