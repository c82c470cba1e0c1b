package io.dockline.cgroups;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;

import java.nio.file.Path;
import java.util.Random;
import java.util.stream.Collectors;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class CgroupNamesTest {
  @Test
  void slicePathHasOneLevelPerDash() {
    assertThat(CgroupNames.toSlicePath("kubepods-pod1_2.slice"))
        .isEqualTo("/kubepods.slice/kubepods-pod1_2.slice");
    assertThat(CgroupNames.toSliceName("/")).isEqualTo("-.slice");
    assertThat(CgroupNames.normalize("kubepods//./pod1/")).isEqualTo("/kubepods/pod1");
  }

  @Test
  void sliceNameAndPathRoundTrip() {
    Random random = new Random(4);
    for (int round = 0; round < 1000; round++) {
      int depth = random.nextInt(1, 6);
      String slice =
          random
              .ints(depth, 0, 1 << 20)
              .mapToObj(Integer::toHexString)
              .collect(Collectors.joining("-", "", ".slice"));
      String path = CgroupNames.toSlicePath(slice);

      assertThat(Path.of(path).getNameCount()).isEqualTo(depth);
      assertThat(CgroupNames.toSliceName(path)).isEqualTo(slice);
      assertThat(CgroupNames.toSliceName(slice)).isEqualTo(slice);
    }
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "/kubepods/pod1",
        "a--b.slice",
        "-a.slice",
        ".slice",
        "/x.slice/a-b.slice",
        "../a.slice",
        "a\n.slice"
      })
  void invalidSliceNameOrPathIsRejected(String name) {
    assertThatIllegalArgumentException().isThrownBy(() -> CgroupNames.toSliceName(name));
  }
}
