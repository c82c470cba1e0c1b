package io.dockline.test.logs;

import static java.nio.file.StandardCopyOption.REPLACE_EXISTING;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.api.v1.ReopenContainerLogRequest;
import io.dockline.test.fixture.CriLog;
import io.dockline.test.fixture.PodContainer;
import io.grpc.StatusRuntimeException;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;

/** Rotates a container's log as kubelet does, and reads all its files. */
final class KubeletRotation {
  private final PodContainer container;
  private final Path log;
  private final List<Path> rotated = new ArrayList<>();

  KubeletRotation(PodContainer container) {
    this.container = container;
    this.log = container.getLogPath();
  }

  /** Renames and reopens, and renames back if that fails. */
  boolean rotate() throws IOException {
    Path old = Files.move(log, Path.of("%s.%06d".formatted(log, rotated.size())));
    try {
      reopen(container);
      return rotated.add(old);
    } catch (StatusRuntimeException e) {
      Files.move(old, log, REPLACE_EXISTING);
      return false;
    }
  }

  static void reopen(PodContainer container) {
    container
        .cri()
        .getRuntimeService()
        .reopenContainerLog(
            ReopenContainerLogRequest.newBuilder().setContainerId(container.id()).build());
  }

  long getCurrentSize() {
    return log.toFile().length();
  }

  /** Asserts that the lines count up from 1 across the files, and returns the last number. */
  int assertNumbered() {
    List<Path> files = new ArrayList<>(rotated);
    files.add(log);
    int number = 0;
    for (Path file : files) {
      for (CriLog.Line line : CriLog.read(file)) {
        if (!line.getText().stripTrailing().equals(Integer.toString(++number))) {
          assertThat(line.getText()).as("line %d, in %s", number, file).isEqualTo(number + "");
        }
      }
    }
    return number;
  }
}
