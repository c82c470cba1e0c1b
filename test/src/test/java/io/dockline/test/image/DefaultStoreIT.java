package io.dockline.test.image;

import static io.dockline.test.fixture.GrpcAssertions.assertFailsWith;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.test.fixture.CriClient;
import io.dockline.test.fixture.Docker;
import io.dockline.test.fixture.Json;
import io.dockline.test.fixture.Node;
import io.dockline.test.image.MockRegistry.TransferMode;
import io.grpc.Status.Code;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** Images on the engine's default store, which is the classic store before Docker 29. */
@Tag("socket")
class DefaultStoreIT extends ImageStoreContract {
  @Test
  void imageCallsWithMalformedNameAreRejectedByField() {
    for (String text : List.of("", "Upper", "../containers/json?", "a b", "app@sha256:12")) {
      assertFailsWith(Code.INVALID_ARGUMENT, () -> cri.pullImage(text), "image.image");
      assertFailsWith(Code.INVALID_ARGUMENT, () -> getImageStatus(text), "image.image");
      assertFailsWith(Code.INVALID_ARGUMENT, () -> removeImage(text), "image.image");
    }
    assertFailsWith(Code.INVALID_ARGUMENT, () -> cri.pullImage("a".repeat(64)), "image ID");
  }

  @Test
  void imageStatusWithIpv6RegistryReachesDocker() {
    String name = "[::1]:5000/app:1";
    if (Node.getEngineMajorVersion() == 20) {
      assertFailsWith(
          Code.INVALID_ARGUMENT, () -> getImageStatus(name), name, "invalid reference format");
    } else {
      assertThat(getImageStatus(name)).isNull();
    }
  }

  @Test
  void pinnedImagesFlagPinsMatchingImages() {
    String matchingId = cri.pullImage(registry.push("team/app", TransferMode.FAST).taggedName());
    String otherId = cri.pullImage(registry.push("other", TransferMode.FAST).taggedName());

    server.restartWith("--pinned-images=unused:1,*/team/*", "--pinned-images=httpd");

    assertThat(getImageStatus(matchingId).getPinned()).isTrue();
    assertThat(getImageStatus(otherId).getPinned()).isFalse();
    server.restartWith();
    assertThat(getImageStatus(matchingId).getPinned()).isFalse();
  }

  @Test
  void imageCallsSucceedWhenAnImageAndAContainerHaveOversizedLabels() {
    String name = registry.push("app", TransferMode.FAST).taggedName();
    String id = cri.pullImage(name);
    Map<String, String> labels = Map.of("k".repeat(50_001), "v");
    String containerId =
        Docker.post("/containers/create", Json.write(Map.of("Image", name, "Labels", labels)))
            .get("Id")
            .asText();
    String labelledId = Docker.post("/commit?container=" + containerId, "{}").get("Id").asText();
    try {
      server.restart();

      assertThat(listImageIds()).contains(id, labelledId);
      assertThat(getImageStatus(labelledId).getUid().getValue()).isEqualTo(12);
      removeImage(labelledId);
      assertFailsWith(Code.FAILED_PRECONDITION, () -> removeImage(id), "in use");
    } finally {
      Docker.delete("/containers/" + containerId);
      Docker.sendRequest("DELETE", "/images/" + labelledId, "");
    }
  }

  @Test
  void pullImageInV1alpha2IsVisibleInV1() {
    String name = registry.push("app", TransferMode.FAST).taggedName();

    assertThat(cri.withApiVersion(CriClient.ApiVersion.V1ALPHA2).pullImage(name))
        .isEqualTo(getImageStatus(name).getId());
  }
}
