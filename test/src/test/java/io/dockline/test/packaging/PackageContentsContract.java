package io.dockline.test.packaging;

import static io.dockline.test.fixture.Shell.runBash;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.test.fixture.Node;
import io.dockline.test.fixture.Shell;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.Stream;
import java.util.zip.ZipEntry;
import java.util.zip.ZipFile;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestInstance;

/** The files and metadata of one architecture's three packages, which are extracted only. */
@TestInstance(TestInstance.Lifecycle.PER_CLASS)
public abstract class PackageContentsContract {
  private final Packages packages;
  private final Path directory = Node.createTempDirectory("contents");
  private final Path installDirectory = directory.resolve("deb/usr/lib/dockline");

  protected PackageContentsContract(Packages packages) {
    this.packages = packages;
  }

  @BeforeAll
  void extractPackages() {
    runBash(
        "cd '%s'; dpkg-deb --extract '%s' deb; tar -xzf '%s'"
            .formatted(directory, packages.findDeb(), packages.findTarball()));
  }

  @Test
  void rpmHasSameFilesAsDeb() {
    // The AOT cache is valid only for the jars' modification times.
    String debFiles =
        runBash(
            """
            cd '%s/deb'
            find . -type f -printf '/%%P %%M root root %%Ts ' -exec sh -c 'sha256sum <$0 | cut -c-64' {} ';'
            """
                .formatted(directory));

    String rpmFiles =
        queryRpm(
            "--queryformat=[%{FILENAMES} %{FILEMODES:perms} %{FILEUSERNAME} %{FILEGROUPNAME}"
                + " %{FILEMTIMES} %{FILEDIGESTS}\n]");

    assertThat(rpmFiles.lines().filter(line -> line.contains(" -rw")))
        .anyMatch(line -> line.startsWith("/usr/lib/dockline/cache/dockline.aot "))
        .containsExactlyInAnyOrderElementsOf(debFiles.lines().toList());
    assertThat(queryRpm("--configfiles")).isEqualTo("/etc/default/dockline\n");
  }

  @Test
  void tarballHasSameProgramAndUnitsAsDeb() {
    Path tarballDirectory = directory.resolve("dockline");

    assertThat(Shell.tryRun("diff", "-rq", tarballDirectory + "", installDirectory + "").stdout())
        .isEqualTo("Only in %1$s: monitoring\nOnly in %1$s: systemd\n".formatted(tarballDirectory));
    Shell.run(
        "diff",
        "-r",
        tarballDirectory + "/monitoring",
        directory + "/deb/usr/share/dockline/monitoring");
    Shell.run(
        "diff", "-r", tarballDirectory + "/systemd", directory + "/deb/usr/lib/systemd/system");
  }

  @Test
  void packagesDependOnSystemProgramsAndLibrariesOnly() {
    assertThat(Shell.run("dpkg-deb", "--field", packages.findDeb().toString(), "Depends"))
        .contains("libc6 (>= 2.", "coreutils (>= 8.30)", "util-linux");
    List<String> requirements = queryRpm("--requires").lines().toList();
    assertThat(requirements).contains("libc.so.6()(64bit)", "coreutils >= 8.30", "util-linux");
    assertThat(
            runBash("find '%s' -name '*.so' -printf '%%f\n'".formatted(installDirectory)).lines())
        .contains("libjvm.so")
        .allSatisfy(name -> assertThat(requirements).noneMatch(line -> line.startsWith(name)));
    assertThat(queryRpm("--provides").lines()).allMatch(line -> line.startsWith("dockline"));
  }

  @Test
  void nativeFilesAreForDeclaredArchitecture() {
    String machines =
        runBash(
            "find '%s' -name '*.so' -o -name java | xargs readelf -h | grep Machine: | sort -u"
                .formatted(installDirectory));

    assertThat(machines)
        .hasLineCount(1)
        .contains(packages == Packages.ARM64 ? "AArch64" : "X86-64");
    assertThat(queryRpm("--queryformat=%{ARCH}")).isEqualTo(packages.getRpmArchitecture());
  }

  @Test
  void thirdPartyListHasRuntimeAndEachLibraryWithLicense() throws IOException {
    String list = Files.readString(directory.resolve("deb/usr/share/doc/dockline/THIRD-PARTY.txt"));
    List<String> licensedEntries =
        Stream.of(list.split("\n\n")).filter(entry -> entry.contains("\n  License: ")).toList();
    List<Path> jars;
    try (Stream<Path> files = Files.list(installDirectory.resolve("lib"))) {
      jars =
          files.filter(file -> file.getFileName().toString().matches("(?!dockline).*jar")).toList();
    }

    assertThat(licensedEntries).anyMatch(entry -> entry.startsWith("OpenJDK 25"));
    assertThat(list).doesNotContain("junit", "io.dockline");
    assertThat(jars).isNotEmpty();
    for (Path jar : jars) {
      String artifactAndVersion =
          jar.getFileName().toString().replaceFirst("(.*?)-(\\d.*)\\.jar", ":$1 $2\n");
      assertThat(licensedEntries)
          .as("an entry for %s", jar.getFileName())
          .anyMatch(entry -> entry.contains(artifactAndVersion));
      for (String coordinates : listMavenArtifacts(jar)) {
        assertThat(licensedEntries)
            .as("an entry for %s in %s", coordinates, jar.getFileName())
            .anyMatch(entry -> entry.contains(coordinates));
      }
    }
  }

  /** Returns GROUP:ARTIFACT of each POM in {@code jar}, which includes its shaded libraries. */
  private static List<String> listMavenArtifacts(Path jar) throws IOException {
    try (ZipFile archive = new ZipFile(jar.toFile())) {
      return archive.stream()
          .map(ZipEntry::getName)
          .filter(name -> name.endsWith("/pom.properties"))
          .map(name -> name.replaceFirst("META-INF/maven/(.*)/(.*)/pom.properties", "$1:$2"))
          .toList();
    }
  }

  private String queryRpm(String option) {
    return Shell.run(
        "rpm", "--dbpath", directory + "/rpmdb", "-qp", option, packages.findRpm().toString());
  }
}
