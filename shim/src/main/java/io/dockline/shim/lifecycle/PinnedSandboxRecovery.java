package io.dockline.shim.lifecycle;

import com.google.common.collect.Maps;
import io.dockline.shim.docker.EngineInfo;
import io.dockline.shim.linux.Namespaces;
import io.dockline.shim.oci.RuntimePaths;
import io.dockline.shim.persistence.IdentityLabel;
import io.dockline.shim.persistence.format.ContainerRecord;
import io.dockline.shim.persistence.format.SandboxRecord;
import io.dockline.shim.state.Container;
import io.dockline.shim.state.LifecycleEvent;
import io.dockline.shim.state.Sandbox;
import io.dockline.shim.state.StateStore;
import io.dockline.shim.util.CriException;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Objects;
import java.util.function.Supplier;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Compares the store with the kernel's pinned namespaces. Docker has no record of a sandbox without
 * a pause container, so a file beside its pins holds the identity that a label would. Thread-safe.
 */
public final class PinnedSandboxRecovery {
  private static final Logger LOG = LoggerFactory.getLogger(PinnedSandboxRecovery.class);

  /** Two lines: the root directory of the engine that runs the pod, and an identity label. */
  private static final String IDENTITY_FILE_NAME = "identity";

  private final StateStore store;
  private final Supplier<EngineInfo> engine;

  public PinnedSandboxRecovery(StateStore store, Supplier<EngineInfo> engine) {
    this.store = store;
    this.engine = engine;
  }

  public void writeIdentity(Sandbox sandbox) throws IOException {
    if (!sandbox.hasPauseContainer()) {
      Files.write(
          getIdentityFile(sandbox.id()),
          List.of(engine.get().dockerRootDir(), IdentityLabel.of(sandbox.record())));
    }
  }

  /** Lists the sandboxes whose records are lost. Must run before any RPC can create a sandbox. */
  public void discoverSandboxes() {
    String[] ids =
        Objects.requireNonNullElse(RuntimePaths.SANDBOXES.toFile().list(), new String[0]);
    for (String id : ids) {
      if (store.getEntry(id) == null && Files.exists(getIdentityFile(id))) {
        try {
          discoverSandbox(id);
        } catch (IOException e) {
          LOG.warn(CriException.fromIoException("read " + getIdentityFile(id), e).getMessage());
        }
      }
    }
  }

  private void discoverSandbox(String id) throws IOException {
    List<String> lines = Files.readAllLines(getIdentityFile(id));
    if (lines.size() == 2 && lines.getFirst().equals(engine.get().dockerRootDir())) {
      Sandbox sandbox = new Sandbox(id, IdentityLabel.parse(lines.getLast(), id).getSandbox());
      LOG.info("found {} in {}", sandbox, RuntimePaths.SANDBOXES);
      store.register(sandbox);
    }
  }

  /** Makes each ready sandbox whose pins are gone, as after a reboot, not ready. */
  public void checkSandboxes() {
    store.listSandboxes().forEach(sandbox -> checkPins(store, sandbox));
  }

  /** As {@link #checkSandboxes}, for one sandbox. */
  public static void checkPins(StateStore store, Sandbox sandbox) {
    if (sandbox.usesWrapper()
        && sandbox.isReady()
        && !RuntimePaths.getPins(sandbox.id(), sandbox.config()).values().stream()
            .allMatch(Namespaces::isPinned)
        && store
            .transition(sandbox.id(), sandbox.version(), new LifecycleEvent.NamespacesLost())
            .isPresent()) {
      LOG.warn("{} lost its namespaces", sandbox);
    }
  }

  /**
   * Returns enough of the sandbox of {@code container} to tear it down. A power failure can leave
   * only the container's label.
   */
  static Sandbox reconstructSandbox(Container container) {
    ContainerRecord record = container.record();
    SandboxRecord.Builder sandbox =
        SandboxRecord.newBuilder()
            .setMode(record.getSandboxMode())
            .setCreatedAt(record.getCreatedAt() - 1)
            .setCgroupParent(record.getCgroupParent());
    sandbox
        .getConfigBuilder()
        .setMetadata(record.getPod())
        .putAllLabels(
            Maps.filterKeys(container.labels(), key -> key.startsWith("io.kubernetes.pod.")))
        .getLinuxBuilder()
        .getSecurityContextBuilder()
        .getNamespaceOptionsBuilder()
        .setNetwork(
            container.config().getLinux().getSecurityContext().getNamespaceOptions().getNetwork());
    return new Sandbox(record.getSandboxId(), sandbox.build());
  }

  private static Path getIdentityFile(String id) {
    return RuntimePaths.getSandboxDirectory(id).resolve(IDENTITY_FILE_NAME);
  }
}
