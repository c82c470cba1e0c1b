package io.dockline.shim.cni;

import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.api.v1.PodSandboxConfig;
import io.dockline.shim.persistence.StoredState;
import java.io.IOException;
import java.nio.file.Path;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class StoredAttachmentTest {
  @Test
  void detachWithFormat1RecordRunsDelWithStoredInputs(@TempDir Path root) throws IOException {
    FakeCniNode node = new FakeCniNode(root);
    node.installPlugin("bridge", "");
    StoredState.copy("cni/results", node.resultDirectory);

    node.createNetwork()
        .detachSandbox(
            new SandboxEndpoint(StoredState.POD, PodSandboxConfig.getDefaultInstance(), "", ""),
            true);

    assertThat(root.resolve("calls")).hasContent("DEL portmap\nDEL bridge");
    assertThat(root.resolve("portmap.DEL.in")).content().contains("\"hostPort\":8080");
    assertThat(root.resolve("bridge.DEL.in")).content().contains("10.88.0.0/16", "10.88.0.2/16");
    assertThat(root.resolve("bridge.DEL.env")).content().contains("K8S_POD_NAME=web");
    assertThat(node.resultDirectory).isEmptyDirectory();
  }
}
