package io.dockline.test.stream;

import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.test.fixture.ContainerSpec;
import io.dockline.test.fixture.PodContainer;
import java.util.List;

/** Compares the settings of an exec with those of its container's first process. */
final class ProcessSettings {
  private static final String END_MARKER = "end of settings";

  /** Prints one setting on each line. {@code attr/current} is the AppArmor or SELinux label. */
  private static final String SCRIPT =
      """
      cd /proc/$$
      grep -E '^(Umask|Uid|Gid|Groups|Cap...|NoNewPrivs|Seccomp.*):' status
      for file in limits cgroup uid_map gid_map oom_score_adj attr/current; do
        echo "$(tr -d '\\0' 2>/dev/null <$file)" | sed "s|^|$file: |"
      done
      for link in ns/*; do readlink $link; done
      tr '\\0' '\\n' <environ | sort | sed 's/^/env: /'
      echo "cwd: $OLDPWD"
      echo descriptors: $(ls /proc/self/fd)
      echo %s
      """
          .formatted(END_MARKER);

  private ProcessSettings() {}

  /** Returns a container whose first process prints its settings, and then sleeps. */
  static ContainerSpec createContainerSpec(String name) {
    return ContainerSpec.shell(name, SCRIPT + ContainerSpec.IDLE_SCRIPT)
        .resources(r -> r.setOomScoreAdj(321));
  }

  /** Checks ExecSync, and a streamed exec with and without a TTY. Returns the settings. */
  static List<String> assertExecsMatchFirstProcess(PodContainer container) {
    List<String> expected = container.awaitOutput(END_MARKER).readStdout().lines().toList();
    StreamClient piped = StreamClient.Transport.SPDY.exec(container, "ioe", SCRIPT);
    StreamClient terminal =
        StreamClient.Transport.WEBSOCKET.exec(container, "iot", SCRIPT).resizeTerminal(80, 24);

    assertThat(container.runScript(SCRIPT).lines()).containsExactlyElementsOf(expected);
    assertThat(piped.awaitExitCode()).isZero();
    assertThat(piped.getStdout().lines()).containsExactlyElementsOf(expected);
    assertThat(piped.getStderr()).isEmpty();
    assertThat(terminal.awaitExitCode()).isZero();
    assertThat(terminal.getStdout()).contains("env: TERM=xterm\r\n");
    assertThat(terminal.getStdout().replace("env: TERM=xterm\r\n", "").lines())
        .containsExactlyElementsOf(expected);
    return expected;
  }
}
