package io.dockline.shim.linux;

import static java.util.Objects.requireNonNull;
import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class DirectoryTest {
  @TempDir Path root;

  @Test
  void nextOnAnotherThreadReportsAllocatedBytesAndLinkCount(@TempDir Path otherDirectory)
      throws IOException, InterruptedException {
    Path file = Files.write(root.resolve("..file"), new byte[100_000]);
    Files.createLink(otherDirectory.resolve("link"), file);
    Process stat = new ProcessBuilder("stat", "-c", "%b", file.toString()).start();
    long blockCount = Long.parseLong(stat.inputReader().readLine());
    assertThat(stat.waitFor()).isZero();

    try (DirectoryCursor directory = requireNonNull(DirectoryCursor.open(root))) {
      assertThat(directory.isDirectory()).isTrue();
      assertThat(CompletableFuture.supplyAsync(directory::next).join()).isTrue();
      assertThat(directory.isDirectory()).isFalse();
      assertThat(directory.getAllocatedBytes()).isEqualTo(blockCount * 512);
      assertThat(directory.getLinkCount()).isEqualTo(2);
      assertThat(directory.next()).isFalse();
    }
  }

  @Test
  void enterAfterDirectoryIsReplacedBySymlinkReturnsNull() throws IOException {
    Path child = Files.createDirectory(root.resolve("child"));
    try (DirectoryCursor directory = requireNonNull(DirectoryCursor.open(root))) {
      assertThat(directory.next()).isTrue();
      requireNonNull(directory.enter()).close();
      Files.delete(child);
      Files.createSymbolicLink(child, root);

      assertThat(directory.enter()).isNull();
    }
  }

  @Test
  void openWithMissingPathOrRegularFileReturnsNull() throws IOException {
    assertThat(DirectoryCursor.open(root.resolve("missing"))).isNull();
    assertThat(DirectoryCursor.open(Files.createFile(root.resolve("file")))).isNull();
  }
}
