package io.dockline.shim.linux;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.util.Map;
import org.junit.jupiter.api.Test;

class RlimitTest {
  @Test
  void readAllReturnsLimitsThatShellHasSet() throws IOException {
    String script = "ulimit -n 200; ulimit -S -n 100; ulimit -t 77; ulimit -c 0; echo; read x";
    Process shell = new ProcessBuilder("sh", "-c", script).start();
    try {
      shell.inputReader().readLine();

      assertThat(Rlimit.readAll((int) shell.pid()))
          .hasSize(16)
          .containsAllEntriesOf(
              Map.of(
                  "RLIMIT_NOFILE", new Rlimit(100, 200),
                  "RLIMIT_CPU", new Rlimit(77, 77),
                  "RLIMIT_CORE", new Rlimit(0, 0)));
    } finally {
      shell.destroyForcibly();
    }
  }

  @Test
  void parseAllReadsUnsignedAndUnlimitedValues() {
    String row = "%-25s %-20s %-20s seconds\n";
    String content =
        "header\n" + row.formatted("Max cpu time", "18446744073709551614", "unlimited");

    assertThat(Rlimit.parseAll(content))
        .isEqualTo(Map.of("RLIMIT_CPU", new Rlimit(-2, Rlimit.UNLIMITED)));
    assertThat(Rlimit.parseAll("")).isEmpty();
  }
}
