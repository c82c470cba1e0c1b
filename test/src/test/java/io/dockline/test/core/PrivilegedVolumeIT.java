package io.dockline.test.core;

import static io.dockline.test.fixture.ContainerSpec.shell;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.test.fixture.BlockDevice;
import io.dockline.test.fixture.ContainerSpec;
import io.dockline.test.fixture.NodeTest;
import io.dockline.test.fixture.Pod;
import io.dockline.test.fixture.PodSpec;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/**
 * Excludes Docker 20.10, which cannot start a privileged container if the host lacks a capability.
 */
@Tag("latest")
class PrivilegedVolumeIT extends NodeTest {
  @Test
  void createContainerWhenPrivilegedMapsBlockDevice() {
    try (BlockDevice disk = BlockDevice.create()) {
      Pod privileged = cri.runPod(PodSpec.named("privileged").security(s -> s.setPrivileged(true)));
      ContainerSpec spec =
          shell("app", "test -b /dev/xvda && printf mine | dd of=/dev/xvda conv=fsync")
              .security(s -> s.setPrivileged(true));

      privileged.runAndGetStdout(VolumeIT.withDevice(spec, disk, "mrw"));

      assertThat(disk.readPrefix(4)).isEqualTo("mine");
    }
  }
}
