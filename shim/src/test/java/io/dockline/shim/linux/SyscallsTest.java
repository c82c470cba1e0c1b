package io.dockline.shim.linux;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class SyscallsTest {
  @TempDir Path directory;

  @Test
  void killSignalsLiveProcessAndReturnsFalseAfterItsExit()
      throws IOException, InterruptedException {
    Process process = new ProcessBuilder("sleep", "60").start();

    assertThat(Syscalls.kill((int) process.pid(), Syscalls.SIGKILL)).isTrue();

    assertThat(process.waitFor()).isEqualTo(137);
    assertThat(Syscalls.kill((int) process.pid(), 0)).isFalse();
  }

  @Test
  void statvfsReturnsSameCapacityAsJdk() throws IOException {
    assertThat(Syscalls.statvfs(directory).totalBytes())
        .isEqualTo(Files.getFileStore(directory).getTotalSpace());
  }

  @Test
  void failedCallNamesFunctionPathAndErrno() {
    Path missing = directory.resolve("missing");

    assertThatThrownBy(() -> Syscalls.statvfs(missing))
        .hasMessage("statvfs %s: No such file or directory", missing);
    assertThatThrownBy(() -> Syscalls.enterNamespace(missing))
        .hasMessage("open %s: No such file or directory", missing);
    assertThatThrownBy(() -> Syscalls.enterNamespace(directory))
        .hasMessage("setns %s: Invalid argument", directory);
  }
}
