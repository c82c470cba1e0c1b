package io.dockline.shim.exec;

import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;

import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.time.Duration;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;

@Timeout(value = 60, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
class ProcFileReaderTest {
  @TempDir Path directory;

  @Test
  void readOrEmptyReturnsContentOrEmptyStringForMissingFile() throws Exception {
    ProcFileReader reader = new ProcFileReader(Duration.ofMinutes(1));
    Path file = directory.resolve("environ");

    assertThat(reader.readOrEmpty(file)).isEmpty();
    Files.writeString(file, "A=1\0B=2\0");
    assertThat(reader.readOrEmpty(file)).isEqualTo("A=1\0B=2\0");
  }

  /** Opening a FIFO without a writer blocks, as does procfs for a process on a dead mount. */
  @Test
  void readOrEmptyOfBlockedFileTimesOutAndStartsNoSecondRead() throws Exception {
    ProcFileReader reader = new ProcFileReader(Duration.ofMillis(200));
    Path file = directory.resolve("environ");
    assertThat(new ProcessBuilder("mkfifo", file.toString()).start().waitFor()).isZero();

    assertThat(reader.readOrEmpty(file)).isEmpty();

    // A second read would now find a regular file, and return its content.
    await().until(ProcFileReaderTest::isReadBlockedInOpen);
    Path fifo = Files.createLink(directory.resolve("fifo"), file);
    Path replacement = Files.writeString(directory.resolve("replacement"), "A=1");
    Files.move(replacement, file, StandardCopyOption.ATOMIC_MOVE);
    assertThat(reader.readOrEmpty(file)).isEmpty();

    Files.newOutputStream(fifo).close();
    await().until(() -> reader.readOrEmpty(file).equals("A=1"));
  }

  private static boolean isReadBlockedInOpen() {
    return Thread.getAllStackTraces().values().stream()
        .anyMatch(stack -> stack.length > 0 && stack[0].getMethodName().equals("open0"));
  }
}
