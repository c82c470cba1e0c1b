package io.dockline.shim.logs;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.nio.file.StandardCopyOption.REPLACE_EXISTING;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.io.IOException;
import java.io.RandomAccessFile;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.List;
import java.util.Random;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.RepeatedTest;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class LogCopierTest implements LogCopier.Listener {
  @TempDir Path root;
  private final List<String> gaps = new ArrayList<>();
  private FakeLogDriver docker;
  private LogFiles files;
  private LogCopier copier;

  @BeforeEach
  void open() throws IOException {
    docker = new FakeLogDriver(root);
    files = docker.files;
    copier = LogCopier.open(files, this);
  }

  @AfterEach
  void close() throws IOException {
    copier.close();
  }

  @Override
  public void onGap(String cause) {
    gaps.add(cause);
  }

  @Override
  public void onError(String action, IOException cause) {
    throw new AssertionError(action, cause);
  }

  @ParameterizedTest
  @ValueSource(ints = {1, 2, 3, 4, 5, 6})
  void copyWithRandomCrashesAndRotationsWritesEachByteOnce(int seed) throws IOException {
    Random random = new Random(seed);
    for (int step = 0; step < 250; step++) {
      switch (random.nextInt(9)) {
        case 0, 1, 2 -> writeRandomRecords(random);
        case 3 -> docker.rotate();
        case 4 -> copyAll();
        case 5 -> killDuringCopy(random);
        case 6 -> {
          docker.renameCriLog(step);
          if (random.nextBoolean()) {
            restartCopier();
            copier.copy(false);
          }
          copier.reopen();
        }
        case 7 -> killDuringReopen(step, random.nextBoolean());
        default -> restartCopier();
      }
    }
    assertCopyIsExact();
  }

  private void writeRandomRecords(Random random) throws IOException {
    for (int count = random.nextInt(30); count > 0; count--) {
      byte[] line = new byte[random.nextInt(8) == 0 ? 16384 : random.nextInt(4) * 9];
      random.nextBytes(line);
      String text = new String(line, ISO_8859_1).replace('\n', '\r');
      byte[] record =
          docker.createRecord(
              random.nextBoolean() ? "stdout" : "stderr", text, random.nextInt(4) == 0);
      int splitIndex = random.nextInt(record.length);
      docker.append(Arrays.copyOf(record, splitIndex));
      if (random.nextInt(20) == 0) {
        copier.copy(false);
      }
      docker.append(Arrays.copyOfRange(record, splitIndex, record.length));
    }
  }

  /** Simulates a crash after part of a batch is written, and before its checkpoint is. */
  private void killDuringCopy(Random random) throws IOException {
    byte[] checkpoint = Files.readAllBytes(files.checkpoint());
    long before = Files.size(files.criLog());
    copier.copy(false);
    Files.write(files.checkpoint(), checkpoint);
    try (RandomAccessFile log = new RandomAccessFile(files.criLog().toFile(), "rw")) {
      log.setLength(random.nextLong(before, log.length() + 1));
    }
    restartCopier();
  }

  /** Simulates a crash during a reopen, after which kubelet renames the old file back. */
  private void killDuringReopen(int step, boolean afterCheckpoint) throws IOException {
    Path old = docker.renameCriLog(step);
    if (afterCheckpoint) {
      copier.reopen();
      copier.copy(false);
    } else {
      Files.createFile(files.criLog());
    }
    Files.move(old, files.criLog(), REPLACE_EXISTING);
    restartCopier();
  }

  @RepeatedTest(50)
  void copyDuringConcurrentRotationsLosesNothing() throws IOException {
    CompletableFuture<Void> writer = new CompletableFuture<>();
    Thread.ofPlatform()
        .start(
            () -> {
              try {
                for (int file = 0; file < DockerLog.FILE_COUNT - 3; file++) {
                  docker.writeLines("a" + file, "b" + file);
                  docker.rotate();
                }
                writer.complete(null);
              } catch (IOException e) {
                writer.completeExceptionally(e);
              }
            });
    while (!writer.isDone()) {
      copier.copy(false);
    }
    writer.join();
    assertCopyIsExact();
  }

  @ParameterizedTest
  @ValueSource(strings = {"", "dockline-log", "garbage that is long enough to hold a number"})
  void openWithCorruptCheckpointResumesAfterLastLine(String corruptContent) throws IOException {
    docker.writeLines("one", "two");
    docker.rotate();
    docker.writeLines("three", "four");
    copyAll();
    try (RandomAccessFile log = new RandomAccessFile(files.criLog().toFile(), "rw")) {
      log.setLength(log.length() - 3);
    }
    Files.writeString(files.checkpoint(), corruptContent);
    docker.writeLines("five");
    restartCopier();
    assertCopyIsExact();
  }

  @Test
  void openWithoutCheckpointResumesAfterLastLineOfRotatedFile() throws IOException {
    docker.writeLines("one", "two");
    copyAll();
    docker.renameCriLog(1);
    copier.reopen();
    Files.delete(files.checkpoint());
    docker.writeLines("three");
    restartCopier();
    assertCopyIsExact();
  }

  @Test
  void checkpointRoundTripsInFormat1() throws IOException {
    LogCheckpoint checkpoint =
        new LogCheckpoint(new LogOffset(1, 2, 3, 4), new LogOffset(5, 6, 7, 8), true);
    checkpoint.write(files.checkpoint());
    assertThat(HexFormat.of().formatHex(Files.readAllBytes(files.checkpoint())))
        .startsWith(
            "646f636b6c696e652d6c6f67" + "00000001" + "0000000000000001" + "0000000000000002")
        .hasSize(2 * 85);
    assertThat(LogCheckpoint.read(files.checkpoint())).contains(checkpoint);
    assertThat(Files.getPosixFilePermissions(files.checkpoint())).hasSize(2);
  }

  @Test
  void openWithNewerCheckpointFormatFailsAndKeepsFile() throws IOException {
    String newer = "dockline-log\0\0\0\2 and what follows";
    Files.writeString(files.checkpoint(), newer);
    assertThatThrownBy(() -> LogCopier.open(files, this)).hasMessageContaining("has format 2");
    assertThat(files.checkpoint()).hasContent(newer);
  }

  @Test
  void copyOfMaximumBacklogLosesNothing() throws IOException {
    docker.writeLines("first");
    copyAll();
    fillFiles(DockerLog.FILE_COUNT - 1);
    assertCopyIsExact();
  }

  @Test
  void copyOfExcessiveBacklogReportsGap() throws IOException {
    docker.writeLines("first");
    copyAll();
    fillFiles(DockerLog.FILE_COUNT + 1);
    copyAll();
    assertThat(docker.readCriLogs()).isEqualTo(docker.expected().replaceFirst(".* F file 0\n", ""));
    assertThat(gaps).singleElement().asString().contains("dropped");
  }

  @Test
  void copyTruncatesCopiedFilesExceptNewestTwo() throws IOException {
    docker.writeLines("first");
    fillFiles(4);
    assertCopyIsExact();
    assertThat(List.of(docker.getFile(2), docker.getFile(3), docker.getFile(4)))
        .allSatisfy(file -> assertThat(file).isEmptyFile());
    assertThat(docker.getFile(1)).isNotEmptyFile();
  }

  @Test
  void copySkipsAndReportsTruncatedAndUnknownRecords() throws IOException {
    docker.writeLines("before");
    docker.append(
        Arrays.copyOf(FakeLogDriver.encodeRecord("stdout", 1, "x".repeat(5000), false), 40));
    docker.writeLines("after the torn one");
    docker.append(FakeLogDriver.encodeRecord("stdin", 2, "unknown", false));
    docker.writeLines("last");
    copier.copy(true);
    assertThat(docker.readCriLogs()).isEqualTo(docker.expected());
    assertThat(gaps).singleElement().asString().contains("corrupt record");
  }

  @Test
  void copyAfterCriFileIsTruncatedOrDeletedWritesNewLines() throws IOException {
    docker.writeLines("one");
    copyAll();
    Files.write(files.criLog(), new byte[0]);
    docker.writeLines("two");
    copyAll();
    assertThat(docker.readCriLogs()).hasLineCount(1).endsWith(" F two\n");
    Files.delete(files.criLog());
    copier.reopen();
    docker.writeLines("three");
    copyAll();
    assertThat(docker.readCriLogs()).hasLineCount(1).endsWith(" F three\n");
  }

  @Test
  void failedReopenCreatesNoFile() throws IOException {
    docker.writeLines("one");
    copyAll();
    docker.renameCriLog(1);
    Files.delete(files.checkpoint());
    Files.createDirectory(files.checkpoint());
    assertThatThrownBy(copier::reopen).isInstanceOf(IOException.class);
    assertThat(files.criLog()).doesNotExist();
  }

  @ParameterizedTest
  @ValueSource(ints = {1, 2, 3})
  void copyFromCompressedCacheWritesEachByteOnce(int seed) throws IOException {
    docker.switchToCache();
    restartCopier();
    Random random = new Random(seed);
    for (int round = 0; round < 6; round++) {
      for (int file = 0; file < 3; file++) {
        for (int count = random.nextInt(15); count > 0; count--) {
          writeRandomRecords(random);
        }
        // The longest record that awslogs produces.
        docker.writeLines("x".repeat(262_118));
        docker.rotateCache();
      }
      killDuringCopy(random);
      assertCopyIsExact();
    }
  }

  private void fillFiles(int count) throws IOException {
    for (int file = 0; file < count; file++) {
      docker.rotate();
      docker.writeLines("file " + file);
    }
  }

  private void restartCopier() throws IOException {
    copier.close();
    copier = LogCopier.open(files, this);
  }

  private void copyAll() throws IOException {
    do {
      copier.copy(false);
    } while (copier.hasMore());
  }

  private void assertCopyIsExact() throws IOException {
    copyAll();
    assertThat(gaps).isEmpty();
    assertThat(Arrays.mismatch(docker.readCriLogs().toCharArray(), docker.expected().toCharArray()))
        .as("first difference")
        .isEqualTo(-1);
    assertThat(copier.getLagBytes()).isZero();
  }
}
