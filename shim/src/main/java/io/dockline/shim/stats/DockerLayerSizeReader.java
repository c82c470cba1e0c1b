package io.dockline.shim.stats;

import io.dockline.shim.docker.DockerClient;
import io.dockline.shim.docker.DockerEngine;
import io.dockline.shim.docker.DockerRequest;
import java.time.Duration;
import java.util.OptionalLong;

/** Gets a writable layer's size from Docker, for drivers such as zfs that expose no directory. */
record DockerLayerSizeReader(DockerEngine engine, DockerClient docker) {
  /** Long, because Docker diffs the container against its whole image on each request. */
  static final Duration PERIOD = Duration.ofMinutes(1);

  /** The part of Docker's inspect response with the layer's size. */
  record SizeResponse(long sizeRw) {}

  OptionalLong getSize(String containerId) {
    if (engine.getInfo().driver().startsWith("overlay")) {
      return OptionalLong.empty();
    }
    DockerRequest request =
        DockerRequest.get("size", "/containers/" + containerId + "/json")
            .addQueryParameter("size", true);
    return docker.findJson(request, SizeResponse.class).stream()
        .mapToLong(SizeResponse::sizeRw)
        .filter(size -> size >= 0)
        .findAny();
  }
}
