package io.dockline.shim.image;

import io.dockline.shim.docker.ImageApi.Config;
import io.dockline.shim.docker.ImageApi.Description;
import io.dockline.shim.image.CachedImage.Origin;
import java.util.List;
import java.util.Map;

final class TestImages {
  private TestImages() {}

  /** {@code names} are tags and digests as Docker returns them. */
  static CachedImage create(String id, String... names) {
    return createWithUser("", id, names);
  }

  static CachedImage createWithUser(String user, String id, String... names) {
    return CachedImage.of(
        new Description(id, List.of(names), List.of(), 0, "", "linux", null, null),
        new Config(user, "", Map.of()),
        Origin.REGISTRY);
  }
}
