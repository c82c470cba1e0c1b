package io.dockline.test.stream;

import static io.dockline.test.stream.ProcessSettings.assertExecsMatchFirstProcess;
import static io.dockline.test.stream.ProcessSettings.createContainerSpec;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.api.v1.SecurityProfile.ProfileType;
import io.dockline.test.fixture.ConcurrentTest;
import io.dockline.test.fixture.ContainerSpec;
import io.dockline.test.fixture.Pod;
import io.dockline.test.fixture.PodContainer;
import io.dockline.test.fixture.PodSpec;
import java.util.List;
import org.junit.jupiter.api.Tag;

/** An exec has the process settings of its container's first process. */
@Tag("socket")
@Tag("vm")
class ExecSettingsIT extends SharedPodTest {
  @ConcurrentTest
  void execInRestrictedContainerMatchesFirstProcess() {
    ContainerSpec spec =
        createContainerSpec("restricted")
            .env("WORD", "two wörds")
            .with(c -> c.setWorkingDir("/var/www"))
            .security(
                s -> {
                  s.getRunAsUserBuilder().setValue(1234);
                  s.getRunAsGroupBuilder().setValue(2345);
                  s.addSupplementalGroups(3456).setNoNewPrivs(true);
                  s.getCapabilitiesBuilder().addDropCapabilities("ALL").addAddCapabilities("CHOWN");
                  s.getSeccompBuilder().setProfileType(ProfileType.RuntimeDefault);
                });

    PodContainer container = pod.startContainer(spec);

    List<String> settings = assertExecsMatchFirstProcess(container);

    assertThat(container.runScript("echo reopened >/dev/stdout")).isEqualTo("reopened\n");
    assertThat(settings)
        .contains(
            "Uid:\t1234\t1234\t1234\t1234",
            "Gid:\t2345\t2345\t2345\t2345",
            "Groups:\t2345 3456 ",
            "CapBnd:\t0000000000000001",
            "NoNewPrivs:\t1",
            "Seccomp:\t2",
            "oom_score_adj: 321",
            "env: WORD=two wörds",
            "cwd: /var/www");
  }

  @ConcurrentTest
  void execInHostNetworkContainerWithAddedCapabilityMatchesFirstProcess() {
    Pod hostPod = cri.runPod(PodSpec.named("host").hostNetwork());
    ContainerSpec spec =
        createContainerSpec("app")
            .security(s -> s.getCapabilitiesBuilder().addAddCapabilities("SYS_ADMIN"));

    assertThat(assertExecsMatchFirstProcess(hostPod.startContainer(spec)))
        .contains("CapEff:\t00000000a82425fb", "NoNewPrivs:\t0", "Seccomp:\t0");
  }

  /** A pod's containers can share a shim, which runs in the bundle of the first. */
  @ConcurrentTest
  void execAfterRemovalOfFirstContainerOfPodMatchesFirstProcess() {
    Pod other = cri.runPod("successor");
    String firstId = other.startContainer(ContainerSpec.sleeper("first")).id();
    String secondId = other.startContainer(createContainerSpec("second")).id();
    cri.getContainer(firstId).remove();

    assertThat(assertExecsMatchFirstProcess(cri.getContainer(secondId)))
        .contains("env: HOSTNAME=successor");
  }
}
