package io.dockline.test.doctor;

import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.test.fixture.ClusterTest;
import io.dockline.test.fixture.Node;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** Doctor on a node with a real kubelet, which stops unknown pods. */
@Tag("kubelet")
class KubeletDoctorIT extends ClusterTest {
  @Test
  void doctorOnClusterNodeReportsNoProblem() {
    Diagnosis diagnosis = Diagnosis.runDoctor("--pod").assertProblems();

    assertThat(diagnosis.getFindings("ok"))
        .anyMatch(finding -> finding.startsWith("kubelet: kubelet (PID"));
    // The number of steps before kubelet stops the pod depends on the machine's load.
    assertThat(diagnosis.getStepNames()).startsWith("RunPodSandbox");
    assertThat(cri.listSandboxes())
        .noneMatch(pod -> pod.getMetadata().getName().contains("doctor"));
  }

  @Test
  void doctorReportsKubeletThatUsesOtherSocket() {
    String socket = Node.createTempDirectory("other") + "/cri.sock";

    Diagnosis.runDoctor("--container-runtime-endpoint=" + socket)
        .assertProblems(
            "server: no server responds*the socket does not exist",
            "kubelet: */run/dockline.sock, not " + socket);
  }
}
