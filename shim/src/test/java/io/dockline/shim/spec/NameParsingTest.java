package io.dockline.shim.spec;

import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.api.v1.LinuxContainerSecurityContext;
import io.dockline.api.v1.LinuxContainerUser;
import io.dockline.api.v1.PodSandboxConfig;
import io.dockline.api.v1.Signal;
import java.nio.file.Path;
import java.util.EnumSet;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Users, signals and sysctls in the forms that images and pod specs write them. */
class NameParsingTest {
  private static final String PASSWD = "root:x:0:0::/root:/bin/sh\napp:x:1000:100::/:/bin/sh\n";
  private static final String GROUP = "users:x:100:\nstaff:x:50:other,app\n";

  @ParameterizedTest
  @CsvSource({
    "'', 0, 0, [0]",
    "app, 1000, 100, '[100, 50]'",
    "1000, 1000, 100, '[100, 50]'",
    "app:staff, 1000, 50, [50]",
    "77, 77, 0, [0]",
    "77:78, 77, 78, [78]"
  })
  void resolveLooksUpImageUserInImageDatabase(String user, long uid, long gid, String groups) {
    LinuxContainerUser resolved =
        UserResolver.resolve(
            LinuxContainerSecurityContext.getDefaultInstance(),
            user,
            UserDatabase.parse(PASSWD, GROUP));

    assertThat(List.of(resolved.getUid(), resolved.getGid())).containsExactly(uid, gid);
    assertThat(resolved.getSupplementalGroupsList()).hasToString(groups);
  }

  @Test
  void parseIgnoresLineEndingsAndMalformedLines() {
    RandomMessages random = new RandomMessages(7);
    for (int round = 0; round < 500; round++) {
      String separator = "\r\n" + random.nextText() + "\n# a:x:1:1\n  ";
      assertThat(
              UserDatabase.parse(PASSWD.replace("\n", separator), GROUP.replace("\n", separator)))
          .isEqualTo(UserDatabase.parse(PASSWD, GROUP));
    }
  }

  @Test
  void signalsRoundTripThroughDockerNames() {
    for (Signal signal : EnumSet.range(Signal.SIGABRT, Signal.SIGRTMAX)) {
      assertThat(Signals.parseStopSignal(Signals.toDocker(signal))).isEqualTo(signal);
    }
    assertThat(Stream.of("", "9", "winch", "31", "37", "64").map(Signals::parseStopSignal))
        .containsExactly(
            Signal.SIGTERM,
            Signal.SIGKILL,
            Signal.SIGWINCH,
            Signal.SIGSYS,
            Signal.SIGRTMINPLUS3,
            Signal.SIGRTMAX);
  }

  @ParameterizedTest
  @ValueSource(strings = {"net.ipv4.conf.eth0/100.rp_filter", "net/ipv4/conf/eth0.100/rp_filter"})
  void vlanSysctlWithEitherSeparatorIsAppliedAfterCni(String name) {
    PodSandboxConfig.Builder config = PodSandboxConfig.newBuilder();
    config.getLinuxBuilder().putSysctls(name, "1");

    assertThat(Sysctls.getStartSysctls(config.build())).isEmpty();
    assertThat(Sysctls.getInterfaceSysctlFiles(config.build()))
        .isEqualTo(Map.of(Path.of("/proc/sys/net/ipv4/conf/eth0.100/rp_filter"), "1"));
  }
}
