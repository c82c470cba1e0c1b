package io.dockline.shim.sandbox;

import com.google.common.base.Suppliers;
import io.dockline.api.v1.IDMapping;
import io.dockline.api.v1.UserNamespace;
import io.dockline.shim.docker.ContainerSpec;
import io.dockline.shim.lifecycle.PinnedSandboxRecovery;
import io.dockline.shim.linux.Mounts;
import io.dockline.shim.linux.Namespaces;
import io.dockline.shim.oci.RuntimePaths;
import io.dockline.shim.spec.Sysctls;
import io.dockline.shim.spec.UserNamespaces;
import io.dockline.shim.state.Sandbox;
import io.dockline.shim.util.CriException;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.SecureRandom;
import java.util.EnumSet;
import java.util.HexFormat;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.function.Supplier;

/**
 * Holds a sandbox's namespaces and {@code /dev/shm} with mounts, which outlive Docker and dockline.
 * A pod that shares its PID namespace also has a pause container, as its init. Thread-safe.
 */
public final class PinnedNamespaces implements NamespaceHolder {
  private static final int ID_BYTES = 32;

  private final PauseContainer pauseContainer;
  private final PinnedSandboxRecovery recovery;
  private final Supplier<SecureRandom> random = Suppliers.memoize(SecureRandom::new);

  public PinnedNamespaces(PauseContainer pauseContainer, PinnedSandboxRecovery recovery) {
    this.pauseContainer = pauseContainer;
    this.recovery = recovery;
  }

  @Override
  public String allocateId(String name, Optional<ContainerSpec> pauseSpec) {
    if (pauseSpec.isPresent()) {
      return pauseContainer.allocateId(name, pauseSpec);
    }
    byte[] id = new byte[ID_BYTES];
    random.get().nextBytes(id);
    return HexFormat.of().formatHex(id);
  }

  @Override
  public CompletableFuture<Sandbox> start(Sandbox sandbox) {
    try {
      createNamespaces(sandbox);
    } catch (IOException e) {
      throw CriException.fromIoException("create the pod's namespaces", e);
    }
    return sandbox.hasPauseContainer()
        ? pauseContainer.start(sandbox)
        : CompletableFuture.completedFuture(sandbox);
  }

  private void createNamespaces(Sandbox sandbox) throws IOException {
    RuntimePaths.createSandboxDirectory(sandbox.id());
    recovery.writeIdentity(sandbox);
    Map<Namespaces.Type, Path> pins = RuntimePaths.getPins(sandbox.id(), sandbox.config());
    Map<Path, String> sysctls = Sysctls.getSandboxSysctlFiles(sandbox.id(), sandbox.config());
    Optional<UserNamespace> owner = UserNamespaces.find(sandbox.config());
    IDMapping uids = owner.map(user -> user.getUids(0)).orElse(IDMapping.getDefaultInstance());
    IDMapping gids = owner.map(user -> user.getGids(0)).orElse(IDMapping.getDefaultInstance());
    if (owner.isPresent()) {
      Namespaces.createWithOwner(
          pins,
          new Namespaces.IdMaps(
              UserNamespaces.formatMapping(uids), UserNamespaces.formatMapping(gids)),
          sysctls);
    } else {
      Namespaces.create(pins, sysctls);
    }
    if (sandbox.hasOwnSharedMemory()) {
      Mounts.mountSharedMemory(
          Files.createDirectory(RuntimePaths.getSharedMemory(sandbox.id())),
          uids.getHostId(),
          gids.getHostId());
    }
  }

  @Override
  public void awaitNetworkNamespace(Sandbox sandbox, CompletableFuture<Sandbox> started) {
    // It was pinned before start returned.
  }

  @Override
  public void checkAlive(Sandbox sandbox) {
    if (sandbox.hasPauseContainer()) {
      pauseContainer.checkAlive(sandbox);
    }
  }

  @Override
  public void stop(Sandbox sandbox) {
    if (sandbox.hasPauseContainer()) {
      pauseContainer.stop(sandbox);
    }
    try {
      // The mount points stay, since docker cp needs the source of each of a container's mounts.
      Mounts.unmount(RuntimePaths.getSharedMemory(sandbox.id()));
      for (Namespaces.Type type : EnumSet.complementOf(EnumSet.of(Namespaces.Type.NET))) {
        Mounts.unmount(RuntimePaths.getPin(sandbox.id(), type));
      }
    } catch (IOException e) {
      throw CriException.fromIoException("release the pod's namespaces", e);
    }
  }

  @Override
  public void remove(Sandbox sandbox) {
    if (sandbox.hasPauseContainer()) {
      pauseContainer.remove(sandbox);
    }
    RuntimePaths.deleteSandboxDirectory(sandbox.id());
  }
}
