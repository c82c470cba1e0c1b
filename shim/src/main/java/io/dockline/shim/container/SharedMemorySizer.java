package io.dockline.shim.container;

import io.dockline.shim.docker.ContainerClient;
import io.dockline.shim.docker.EngineInfo;
import io.dockline.shim.linux.Mounts;
import io.dockline.shim.oci.RuntimePaths;
import io.dockline.shim.state.Container;
import io.dockline.shim.state.Sandbox;
import io.dockline.shim.util.CriException;
import java.io.IOException;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * Gives a pinned sandbox's {@code /dev/shm} dockerd's {@code default-shm-size}. Docker shows that
 * setting only in its containers, so one is inspected for each new {@link EngineInfo}. Thread-safe.
 */
public final class SharedMemorySizer {
  private record CachedSize(EngineInfo engine, long sizeBytes) {}

  private final ContainerClient docker;
  private final Supplier<EngineInfo> engine;
  private volatile @Nullable CachedSize cached;

  public SharedMemorySizer(ContainerClient docker, Supplier<EngineInfo> engine) {
    this.docker = docker;
    this.engine = engine;
  }

  /** Resizes the tmpfs of {@code sandbox} before {@code container} starts in it. */
  void resize(Sandbox sandbox, Container container) {
    long sizeBytes = getDefaultSizeBytes(container);
    if (sizeBytes > 0 && sizeBytes != Mounts.DEFAULT_SHARED_MEMORY_BYTES) {
      try {
        Mounts.resizeSharedMemory(RuntimePaths.getSharedMemory(sandbox.id()), sizeBytes);
      } catch (IOException e) {
        throw CriException.fromIoException("apply Docker's default-shm-size to /dev/shm", e);
      }
    }
  }

  // Equal info can be that of a dockerd that has restarted with another size.
  @SuppressWarnings("ReferenceEquality")
  private long getDefaultSizeBytes(Container container) {
    EngineInfo info = engine.get();
    CachedSize size = cached;
    if (size != null && size.engine() == info) {
      return size.sizeBytes();
    }
    long sizeBytes =
        docker.inspect(container.id()).map(response -> response.hostConfig().shmSize()).orElse(0L);
    if (sizeBytes > 0) {
      cached = new CachedSize(info, sizeBytes);
    }
    return sizeBytes;
  }
}
