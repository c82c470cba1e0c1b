package io.dockline.test.network;

import static io.dockline.test.fixture.GrpcAssertions.catchStatus;
import static io.dockline.test.network.CniConfigs.formatPtpFields;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.test.fixture.LeakDetector;
import io.dockline.test.fixture.NodeTest;
import io.dockline.test.fixture.Pod;
import io.dockline.test.fixture.Server;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** Sandbox teardown after a CNI plugin is uninstalled, replaced or temporarily unavailable. */
@Tag("fault")
class CniTeardownIT extends NodeTest {
  private static final String PTP = "{" + formatPtpFields("10.91.10.0/24") + "}";
  private static final String PASS_THROUGH_SCRIPT = "[ $CNI_COMMAND != ADD ] || jq .prevResult";
  private static final String FAILING_SCRIPT =
      "echo '{\"code\": 11, \"msg\": \"agent is unavailable\"}'; exit 1";

  private static CniConfigs cni;

  @BeforeAll
  static void createCniDirectories() {
    cni = new CniConfigs(Server.getInstance());
  }

  /** Makes every DEL succeed, so that a failed test leaves no sandbox for the next one. */
  @AfterEach
  void resetCniDirectories() throws IOException {
    cni.installPlugin("mesh", "");
    cni.installPlugin("vendor", "exec /opt/cni/bin/ptp");
    cni.deleteConfigs();
  }

  @Test
  void stopPodSandboxAfterChainedPluginIsUninstalledReleasesAddress() throws IOException {
    Path mesh = cni.installPlugin("mesh", PASS_THROUGH_SCRIPT);
    cni.writeConfigList("1.0.0", PTP + ", {'type': 'mesh'}");
    Pod pod = cri.runPod("meshed");

    cni.writeConfigList("1.0.0", PTP);
    Files.delete(mesh);
    pod.stop();

    assertThat(LeakDetector.listLeasedAddresses()).isEmpty();
    assertThat(server.readLog()).contains("skipping DEL of plugin mesh");
    pod.remove();
    LeakDetector.assertNoLeaks();
  }

  @Test
  void stopPodSandboxAfterMainPluginIsUninstalledReleasesIpamAddress() throws IOException {
    Path vendor = cni.installPlugin("vendor", "exec /opt/cni/bin/ptp");
    cni.writeConfigList("1.0.0", PTP.replace("ptp", "vendor"));
    Pod pod = cri.runPod("migrated");

    cni.deleteConfigs();
    Files.delete(vendor);
    pod.stop().remove();

    LeakDetector.assertNoLeaks();
  }

  @Test
  void removePodSandboxAfterFailingConfigIsDeletedSucceeds() throws IOException {
    cni.installPlugin("mesh", FAILING_SCRIPT);
    cni.writeConfigList("1.0.0", PTP);
    Path failingConfig =
        cni.writeConfig("05.conf", "{'cniVersion': '1.0.0', 'name': 'failing', 'type': 'mesh'}");
    assertThat(catchStatus(() -> cri.runPod("failed")).getDescription()).contains("CNI ADD");
    Pod pod = cri.getPod(cri.listSandboxes().getFirst().getId());
    assertThat(catchStatus(pod::remove).getDescription()).contains("agent is unavailable");

    Files.delete(failingConfig);
    pod.remove();

    assertThat(cri.listSandboxes()).isEmpty();
    LeakDetector.assertNoLeaks();
  }

  @Test
  void stopPodSandboxWhileConfiguredPluginIsMissingFailsUntilItIsReinstalled() throws IOException {
    Path mesh = cni.installPlugin("mesh", PASS_THROUGH_SCRIPT);
    cni.writeConfigList("1.0.0", PTP + ", {'type': 'mesh'}");
    Pod pod = cri.runPod("upgraded");

    Files.delete(mesh);
    assertThat(catchStatus(pod::stop).getDescription()).contains("no executable plugin mesh");
    assertThat(LeakDetector.listLeasedAddresses()).hasSize(1);

    cni.installPlugin("mesh", PASS_THROUGH_SCRIPT);
    pod.stop();
    assertThat(LeakDetector.listLeasedAddresses()).isEmpty();
  }
}
