package io.dockline.shim.image;

import com.google.common.cache.Cache;
import com.google.common.cache.CacheBuilder;
import io.dockline.shim.docker.ContainerFiles;
import io.dockline.shim.spec.UserDatabase;
import io.dockline.shim.util.KeyedLocks;
import io.dockline.shim.util.Parallel;
import java.util.Set;
import java.util.function.Function;
import java.util.function.Supplier;

/** Reads and caches each image's {@code /etc/passwd} and {@code /etc/group}. Thread-safe. */
public final class ImageUserDatabases {
  private static final int MAX_CACHED_IMAGES = 512;

  private final ImageProbe probe;
  private final ContainerFiles files;
  private final Function<String, Set<String>> getVolumePaths;

  // Not a LoadingCache, in which the cancellation of one caller would fail all that wait for it.
  private final KeyedLocks locks = new KeyedLocks();
  private final Cache<String, UserDatabase> cache =
      CacheBuilder.newBuilder().maximumSize(MAX_CACHED_IMAGES).build();

  ImageUserDatabases(
      ImageProbe probe, ContainerFiles files, Function<String, Set<String>> getVolumePaths) {
    this.probe = probe;
    this.files = files;
    this.getVolumePaths = getVolumePaths;
  }

  public UserDatabase getUserDatabase(String imageId) {
    try (KeyedLocks.Guard _ = locks.lockExclusive(imageId)) {
      UserDatabase database = cache.getIfPresent(imageId);
      if (database == null) {
        database = withProbe(imageId, this::readDatabase);
        cache.put(imageId, database);
      }
      return database;
    }
  }

  /** Returns the image's {@code VOLUME} paths as written in its config. */
  public Set<String> getVolumes(String imageId) {
    return getVolumePaths.apply(imageId);
  }

  /** Applies {@code action} to the ID of a temporary container that has none of those volumes. */
  public <T> T withProbe(String imageId, Function<String, T> action) {
    return probe.withContainer(imageId, getVolumes(imageId), action);
  }

  /** See {@link ImageProbe#isOrphaned}. */
  public boolean isOrphanedProbe(String containerName) {
    return probe.isOrphaned(containerName);
  }

  private UserDatabase readDatabase(String containerId) {
    Supplier<String> groups = Parallel.start(() -> files.readFile(containerId, "/etc/group"));
    return UserDatabase.parse(files.readFile(containerId, "/etc/passwd"), groups.get());
  }
}
