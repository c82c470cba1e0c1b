package io.dockline.test.packaging;

import static io.dockline.test.fixture.Unchecked.callUnchecked;
import static org.assertj.core.api.Assertions.assertThat;

import java.nio.file.DirectoryStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;

/** Locates the packages that hack/package built for one architecture. */
public enum Packages {
  AMD64("amd64", "x86_64"),
  ARM64("arm64", "aarch64");

  private final String debianArchitecture;
  private final String rpmArchitecture;

  Packages(String debianArchitecture, String rpmArchitecture) {
    this.debianArchitecture = debianArchitecture;
    this.rpmArchitecture = rpmArchitecture;
  }

  static Packages forHost() {
    return System.getProperty("os.arch").equals("aarch64") ? ARM64 : AMD64;
  }

  public Path findDeb() {
    return findSingleFile("dockline_*_" + debianArchitecture + ".deb");
  }

  Path findRpm() {
    return findSingleFile("dockline-*." + rpmArchitecture + ".rpm");
  }

  Path findTarball() {
    return findSingleFile("dockline-*-linux-" + debianArchitecture + ".tar.gz");
  }

  String getRpmArchitecture() {
    return rpmArchitecture;
  }

  private static Path findSingleFile(String glob) {
    return callUnchecked(
        () -> {
          try (DirectoryStream<Path> matches = Files.newDirectoryStream(Path.of("target"), glob)) {
            List<Path> files = new ArrayList<>();
            matches.forEach(files::add);
            assertThat(files).as("target/" + glob).hasSize(1);
            return files.getFirst().toAbsolutePath();
          }
        });
  }
}
