package io.dockline.shim.spec;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.dockline.shim.util.CriException;
import java.nio.file.Path;
import java.util.List;
import java.util.Random;
import org.junit.jupiter.api.Test;

class CgroupParentsTest {
  private static final String SLICE = "kubepods-burstable-pod1_2.slice";
  private static final String SLICE_PATH = "/kubepods.slice/kubepods-burstable.slice/" + SLICE;

  @Test
  void toDockerMapsKubeletParentsToKubeletPaths() {
    for (String input : List.of(SLICE, SLICE_PATH, "/" + SLICE)) {
      assertThat(CgroupParents.toDocker(input, true)).isEqualTo(SLICE);
    }
    assertThat(CgroupParents.getContainerCgroupPath(SLICE, "id"))
        .contains(SLICE_PATH + "/docker-id.scope");
    assertThat(CgroupParents.toDocker("kubepods//pod1/", false)).isEqualTo("/kubepods/pod1");
    assertThat(CgroupParents.getContainerCgroupPath("/kubepods/pod1", "id"))
        .contains("/kubepods/pod1/id");
    assertThat(CgroupParents.toDocker("", true)).isEmpty();
    assertThat(CgroupParents.getContainerCgroupPath("", "id")).isEmpty();
  }

  @Test
  void toDockerWithOtherDriverFailsNamingBothSettings() {
    assertThatThrownBy(() -> CgroupParents.toDocker("/kubepods/pod1", true))
        .hasMessageContainingAll("cgroupDriver", "native.cgroupdriver", "Docker uses systemd");
    assertThatThrownBy(() -> CgroupParents.toDocker(SLICE_PATH, false))
        .hasMessageContainingAll("cgroupDriver", "native.cgroupdriver", "Docker uses cgroupfs");
  }

  @Test
  void toDockerOfRandomTextFailsOrReturnsNormalizedParent() {
    List<String> parts =
        List.of("/", "/", "a", "b_1", "-", ".slice", ".slice", "..", ".", "\n", " ");
    Random random = new Random(4);
    int acceptedCount = 0;
    for (int i = 0; i < 20_000; i++) {
      StringBuilder input = new StringBuilder();
      random.ints(1 + random.nextInt(6), 0, parts.size()).forEach(n -> input.append(parts.get(n)));
      boolean systemd = random.nextBoolean();
      try {
        String parent = CgroupParents.toDocker(input.toString(), systemd);
        assertThat(CgroupParents.toDocker(parent, systemd)).isEqualTo(parent);
        Path path = Path.of(CgroupParents.getContainerCgroupPath(parent, "id").orElseThrow());
        assertThat(path).isAbsolute().isNormalized();
        acceptedCount++;
      } catch (CriException e) {
        assertThat(e).hasMessageStartingWith("config.linux.cgroup_parent: ");
      }
    }
    assertThat(acceptedCount).isGreaterThan(2000);
  }
}
