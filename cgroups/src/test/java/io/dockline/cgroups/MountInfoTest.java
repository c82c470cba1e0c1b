package io.dockline.cgroups;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.List;
import java.util.Random;
import java.util.stream.Collectors;
import org.junit.jupiter.api.Test;

class MountInfoTest {
  @Test
  void parseAllReadsPropagationTags() {
    List<MountInfo> mounts =
        MountInfo.parseAll(
            """
            20 1 8:1 / / rw shared:1 master:7 - ext4 /dev/sda1 rw
            21 20 0:5 /sub /private rw - tmpfs  rw,size=4k
            """);

    assertThat(mounts).extracting(MountInfo::isShared).containsExactly(true, false);
    assertThat(mounts).extracting(MountInfo::isSlave).containsExactly(true, false);
    assertThat(mounts.getLast())
        .isEqualTo(new MountInfo("/sub", "/private", List.of(), "tmpfs", List.of("rw", "size=4k")));
  }

  @Test
  void parseAllWithAnyMountPointInvertsKernelEscaping() {
    Random random = new Random(1);
    String alphabet = " \t\n\r\\-$,/a040";
    for (int i = 0; i < 1000; i++) {
      String mountPoint =
          random
              .ints(random.nextInt(12), 0, alphabet.length())
              .mapToObj(index -> alphabet.substring(index, index + 1))
              .collect(Collectors.joining("", "/", ""));
      String escaped =
          mountPoint
              .replace("\\", "\\134")
              .replace(" ", "\\040")
              .replace("\t", "\\011")
              .replace("\n", "\\012");

      assertThat(MountInfo.parseAll("1 0 0:1 / " + escaped + " rw - tmpfs none rw\n"))
          .extracting(MountInfo::mountPoint)
          .containsExactly(mountPoint);
    }
  }
}
