package io.dockline.shim;

import static com.tngtech.archunit.lang.syntax.ArchRuleDefinition.noClasses;
import static org.assertj.core.api.Assertions.assertThat;

import com.tngtech.archunit.core.domain.JavaClass;
import com.tngtech.archunit.core.domain.JavaClasses;
import com.tngtech.archunit.core.importer.ClassFileImporter;
import com.tngtech.archunit.core.importer.ImportOption;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

/** Imports point down the layers, and each external library is confined to its packages. */
class LayersTest {
  private static final String ROOT = "io.dockline.shim.";

  /** The rows of the manual's package table, top first. */
  private static final List<List<String>> LAYERS = readLayers(Path.of("../docs/architecture.md"));

  private static final JavaClasses CLASSES =
      new ClassFileImporter()
          .withImportOption(new ImportOption.DoNotIncludeTests())
          .importPackages("io.dockline.shim");

  @Test
  void layerTableListsExactlyTheExistingPackages() {
    assertThat(LAYERS.stream().flatMap(List::stream))
        .containsExactlyInAnyOrderElementsOf(
            CLASSES.stream().map(LayersTest::getLayerPackage).distinct().toList());
  }

  @Test
  void importsPointDown() {
    assertThat(CLASSES.stream().flatMap(type -> type.getDirectDependenciesFromSelf().stream()))
        .filteredOn(dependency -> dependency.getTargetClass().getPackageName().startsWith(ROOT))
        .isNotEmpty()
        .filteredOn(
            dependency ->
                !getLayerPackage(dependency.getOriginClass())
                    .equals(getLayerPackage(dependency.getTargetClass())))
        .filteredOn(
            dependency ->
                getLayerIndex(dependency.getOriginClass())
                    >= getLayerIndex(dependency.getTargetClass()))
        .isEmpty();
  }

  @Test
  void onlyGrpcServerAndClientsDependOnGrpc() {
    noClasses()
        .that()
        .resideOutsideOfPackages(ROOT + "grpc", ROOT + "doctor", ROOT + "app.aot")
        .and()
        .haveNameNotMatching(".*\\.docker\\.ContainerdClient.*")
        .should()
        .dependOnClassesThat()
        .resideInAPackage("io.grpc..")
        .check(CLASSES);
  }

  @Test
  void specPackageDoesNoIo() {
    noClasses()
        .that()
        .resideInAPackage(ROOT + "spec")
        .should()
        .dependOnClassesThat()
        .haveNameMatching("java.nio.file.Files|.*\\.DockerClient|.*\\.Container(Api|Client)")
        .check(CLASSES);
  }

  private static List<List<String>> readLayers(Path manual) {
    try {
      return Files.readAllLines(manual).stream()
          .dropWhile(line -> !line.equals("| Packages | Job |"))
          .takeWhile(line -> line.startsWith("|"))
          .skip(2)
          .map(row -> List.of(row.split("\\|")[1].replace("`", "").strip().split(", ")))
          .toList();
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  private static String getLayerPackage(JavaClass type) {
    return type.getPackageName().substring(ROOT.length()).split("\\.")[0];
  }

  private static int getLayerIndex(JavaClass type) {
    return IntStream.range(0, LAYERS.size())
        .filter(layer -> LAYERS.get(layer).contains(getLayerPackage(type)))
        .findAny()
        .orElseThrow(() -> new AssertionError(type + " is in no layer"));
  }
}
