package io.dockline.shim.lifecycle;

import io.dockline.shim.adoption.Adoption;
import io.dockline.shim.docker.ContainerClient;
import io.dockline.shim.docker.ContainerInspectResponse;
import io.dockline.shim.persistence.IdentityLabel;
import io.dockline.shim.persistence.NewerFormatException;
import io.dockline.shim.persistence.format.SandboxRecord;
import io.dockline.shim.state.Container;
import io.dockline.shim.state.Entry;
import io.dockline.shim.state.ExitEvidence;
import io.dockline.shim.state.LifecycleEvent;
import io.dockline.shim.state.Sandbox;
import io.dockline.shim.state.StateStore;
import io.dockline.shim.util.RateLimitedLogger;
import io.dockline.shim.util.Timestamps;
import java.io.IOException;
import java.util.Optional;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Lists the pod containers that Docker has and the store lacks: ours, and cri-dockerd's. */
public final class ContainerDiscovery {
  private static final Logger LOG = LoggerFactory.getLogger(ContainerDiscovery.class);

  private final RateLimitedLogger logger = new RateLimitedLogger(LOG);
  private final StateStore store;
  private final ContainerClient docker;
  private final StatusUpdater statusUpdater;
  private final ContainerLogController logs;
  private final Adoption adoption;

  public ContainerDiscovery(
      StateStore store,
      ContainerClient docker,
      StatusUpdater statusUpdater,
      ContainerLogController logs,
      Adoption adoption) {
    this.store = store;
    this.docker = docker;
    this.statusUpdater = statusUpdater;
    this.logs = logs;
    this.adoption = adoption;
  }

  /**
   * Lists the container {@code id} if it belongs to a pod, or refreshes it if it is listed. The
   * caller holds the lock of its name, so no call is still creating it.
   */
  public void discover(String id) {
    if (store.getEntry(id) != null) {
      statusUpdater.refresh(id);
      return;
    }
    docker
        .inspect(id)
        .ifPresent(response -> recognize(response).ifPresent(entry -> register(entry, response)));
  }

  /** Reads an adopted sandbox again if cri-dockerd may have been setting up its network. */
  public void repeatAdoption(String id) {
    if (store.getEntry(id) instanceof Sandbox sandbox
        && Adoption.isAdoptionIncomplete(sandbox.record())) {
      docker
          .inspect(id)
          .flatMap(adoption::recognize)
          .ifPresent(
              stored ->
                  store.transition(
                      id,
                      sandbox.version(),
                      new LifecycleEvent.AdoptionRepeated(stored.getSandbox())));
    }
  }

  private void register(Entry recognized, ContainerInspectResponse response) {
    Entry entry =
        recognized.apply(
            new LifecycleEvent.Inspected(response, ExitEvidence.NONE, Timestamps.now()));
    LOG.info("found {} in Docker", entry);
    if (entry instanceof Container container
        && container.record().getSandboxMode() == SandboxRecord.Mode.PINNED) {
      registerLostSandbox(container);
    }
    store.register(entry);
    logs.resume(entry.id());
  }

  /** Synchronized, since a pod's containers are discovered concurrently. */
  private synchronized void registerLostSandbox(Container container) {
    Sandbox sandbox = PinnedSandboxRecovery.reconstructSandbox(container);
    if (store.getEntry(sandbox.id()) == null && store.findSandboxByName(sandbox.name()).isEmpty()) {
      LOG.info("found {} in the label of {}", sandbox, container);
      store.register(sandbox);
    }
  }

  /** An image can carry the record label too, so it counts only if it gives the Docker name. */
  private Optional<Entry> recognize(ContainerInspectResponse response) {
    String label = response.config().labels().get(IdentityLabel.KEY);
    if (label != null) {
      try {
        Entry entry = Entry.of(response.id(), IdentityLabel.parse(label, response.getPlainName()));
        if (entry.name().equals(response.getPlainName())) {
          return Optional.of(entry);
        }
      } catch (NewerFormatException e) {
        logger.warn(e.getMessage() + "; the container is ignored");
        return Optional.empty();
      } catch (IOException e) {
        LOG.debug(
            "the label {} of {} is not a record: {}",
            IdentityLabel.KEY,
            response.getPlainName(),
            e.toString());
      }
    }
    return adoption.recognize(response).map(stored -> Entry.of(response.id(), stored));
  }
}
