package io.dockline.shim.spec;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.google.common.collect.Maps;
import io.dockline.api.v1.Mount;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** The image has the links {@code /opt/link -> /opt/real} and {@code /short -> /opt/real/data}. */
class VolumeAliasesTest {
  @ParameterizedTest
  @CsvSource({
    "/opt/real/data, /opt/link/data /etc/hosts, /opt/real/data /etc/hosts",
    "/opt/link/data, /opt/real/data, /opt/link/data",
    "/opt/real/data, /short /short/sub, /opt/real/data /opt/real/data/sub",
    "/opt/real/data, /short/sub, /opt/real/data/sub",
    "/opt/real, /opt/link/data, /opt/link/data",
    "/short, /opt/real/data, /opt/real/data",
    "/opt/real/data, /opt/link, /opt/link",
    "/opt/real/data /opt/link/data, /opt/real/data /opt/link/data, /opt/real/data /opt/link/data"
  })
  void rewriteMountsGivesMountsPrecedenceOverVolumes(
      String volumes, String targets, String expected) {
    assertThat(rewriteTargets(volumes, targets)).isEqualTo(expected);
  }

  @ParameterizedTest
  @CsvSource({"/opt/real/data", "/short"})
  void rewriteMountsRejectsMountThatTwoVolumesAlias(String target) {
    assertThatThrownBy(() -> rewriteTargets("/opt/real/data /opt/link/data", target))
        .hasMessageContainingAll("container_path", target, "VOLUME");
  }

  private static String rewriteTargets(String volumes, String targets) {
    List<Mount> mounts =
        Stream.of(targets.split(" "))
            .map(target -> Mount.newBuilder().setContainerPath(target).build())
            .toList();
    return VolumeAliases.rewriteMounts(
            mounts,
            List.of(volumes.split(" ")),
            paths -> Maps.toMap(paths, VolumeAliasesTest::resolveLinks))
        .stream()
        .map(Mount::getContainerPath)
        .collect(Collectors.joining(" "));
  }

  private static Path resolveLinks(Path path) {
    return Path.of(
        path.toString().replace("/opt/link", "/opt/real").replace("/short", "/opt/real/data"));
  }
}
