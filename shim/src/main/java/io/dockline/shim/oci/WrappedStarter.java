package io.dockline.shim.oci;

import io.dockline.shim.docker.ContainerClient;
import io.dockline.shim.docker.StartErrors;
import io.dockline.shim.linux.Mounts;
import io.dockline.shim.spec.RuntimeHandlers;
import io.dockline.shim.spec.UserNamespaces;
import io.dockline.shim.util.CriException;
import io.dockline.shim.util.CriException.Code;
import io.dockline.shim.util.Parallel;
import java.io.IOException;
import java.nio.file.Path;
import java.util.Optional;
import java.util.function.Supplier;

/** Starts containers behind the wrapper, and edits each one's bundle when asked. Thread-safe. */
public final class WrappedStarter {
  private static final int MAX_START_ATTEMPTS = 3;

  private final ContainerClient docker;
  private final BundleEditor editor;

  public WrappedStarter(ContainerClient docker, BundleEditor editor) {
    this.docker = docker;
    this.editor = editor;
  }

  /** Sends Docker's start request. The process runs with the edited spec, or does not run. */
  public void start(WrappedContainer container) {
    for (int attempt = 1; ; attempt++) {
      try {
        startOnce(container);
        return;
      } catch (IOException e) {
        throw CriException.fromIoException("serve the OCI runtime wrapper", e);
      } catch (CriException e) {
        if (attempt == MAX_START_ATTEMPTS || !StartErrors.isShimExit(e.getMessage())) {
          throw e;
        }
      }
    }
  }

  /** Deletes what {@link #start} has left for a container that Docker has removed. */
  public void deleteFiles(String sandboxId, String containerId) {
    try {
      WrapperChannel.delete(RuntimePaths.CHANNELS, containerId);
      Mounts.deleteTree(RuntimePaths.getContainerDirectory(sandboxId, containerId));
    } catch (IOException e) {
      throw CriException.fromIoException("delete the container's files under /run", e);
    }
  }

  private void startOnce(WrappedContainer container) throws IOException {
    RuntimePaths.createChild(RuntimePaths.CHANNELS, "rwx------");
    boolean edited;
    try (WrapperChannel channel = new WrapperChannel(RuntimePaths.CHANNELS, container.id())) {
      Supplier<Boolean> served = Parallel.start(() -> serve(channel, container));
      try {
        docker.start(container.id());
      } finally {
        channel.cancel();
        edited = served.get();
        if (UserNamespaces.find(container.sandbox().getConfig()).isPresent()) {
          UserNamespaceMounts.unmount(container);
        }
      }
    }
    if (!edited) {
      docker.kill(container.id());
      throw new CriException(
          Code.FAILED_PRECONDITION,
          "Docker's runtime %s is not dockline's wrapper; run dockline setup"
              .formatted(RuntimeHandlers.WRAPPER));
    }
  }

  /** Returns whether the bundle was edited. A failure reaches the caller as Docker's error. */
  private boolean serve(WrapperChannel channel, WrappedContainer container) {
    try {
      Optional<Path> bundle = channel.awaitBundle();
      if (bundle.isEmpty()) {
        return false;
      }
      try {
        editor.editBundle(bundle.get(), container);
      } catch (IOException e) {
        channel.sendFailure(CriException.fromIoException("edit the OCI spec", e).getMessage());
        return false;
      } catch (RuntimeException e) {
        channel.sendFailure("edit the OCI spec: " + e.getMessage());
        return false;
      }
      channel.sendSuccess();
      return true;
    } catch (IOException e) {
      throw CriException.fromIoException("serve the OCI runtime wrapper", e);
    }
  }
}
