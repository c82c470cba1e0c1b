package io.dockline.shim.exec;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Set;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class ExecFilesTest {
  @TempDir Path bundle;

  @Test
  void listAbandonedReturnsOnlyExecsOfOtherServers() throws IOException {
    Path ownLog = Files.createFile(ExecFiles.chooseNames(bundle, new ProcessTag(1, 2)).getLog());
    Path config = Files.createFile(bundle.resolve("config.json"));
    for (String name : List.of("ab-1.log", "ab-1.sock", "ab-2-50003-99.log", "ab-2-50003-99.pid")) {
      Files.createFile(bundle.resolve("dockline-exec-" + name));
    }

    Set<ExecFiles> abandoned = ExecFiles.listAbandoned(bundle);
    abandoned.forEach(ExecFiles::close);

    assertThat(abandoned)
        .extracting(ExecFiles::tag)
        .containsExactlyInAnyOrder(null, new ProcessTag(50_003, 99));
    assertThat(bundle.toFile().listFiles())
        .containsExactlyInAnyOrder(ownLog.toFile(), config.toFile());
  }

  @Test
  void findRuntimeErrorReturnsLastError() throws IOException {
    ExecFiles files = ExecFiles.chooseNames(bundle, null);
    assertThat(files.findRuntimeError()).isEmpty();

    Files.writeString(
        files.getLog(),
        """
        {"level": "error", "msg": "first"}
        {"level": "error", "msg": "second"}
        {"level": "warning", "msg": "third"}
        """);

    assertThat(files.findRuntimeError()).contains("second");
  }
}
