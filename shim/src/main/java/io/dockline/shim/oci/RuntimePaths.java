package io.dockline.shim.oci;

import io.dockline.api.v1.NamespaceMode;
import io.dockline.api.v1.NamespaceOption;
import io.dockline.api.v1.PodSandboxConfig;
import io.dockline.shim.linux.Mounts;
import io.dockline.shim.linux.Namespaces;
import io.dockline.shim.linux.NetworkNamespaces;
import io.dockline.shim.spec.UserNamespaces;
import io.dockline.shim.util.AtomicFiles;
import io.dockline.shim.util.CriException;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFilePermissions;
import java.util.EnumMap;
import java.util.Map;

/**
 * The files of the wrapper and of pinned sandboxes. They are under {@code /run}, so they outlive
 * the server and its state directory, and not a reboot.
 */
public final class RuntimePaths {
  private static final Path ROOT = Path.of("/run/dockline");

  /** The wrapper's script names this directory too. */
  static final Path CHANNELS = ROOT.resolve("oci");

  public static final Path SANDBOXES = ROOT.resolve("sandboxes");

  private RuntimePaths() {}

  /** Creates a child of {@link #ROOT}, which every user may traverse. */
  static void createChild(Path directory, String permissions) throws IOException {
    if (!Files.isDirectory(directory)) {
      createDirectory(ROOT, "rwx--x--x");
      createDirectory(directory, permissions);
    }
  }

  /** Creates a sandbox's directory, which only root can enter. */
  public static Path createSandboxDirectory(String sandboxId) throws IOException {
    // The root of a user namespace traverses it, on the way to its container's root filesystem.
    createChild(SANDBOXES, "rwx--x--x");
    AtomicFiles.createDirectory(getSandboxDirectory(sandboxId));
    return getSandboxDirectory(sandboxId);
  }

  /** Unmounts and deletes the directory of {@code sandboxId} under {@code /run}, if it has one. */
  public static void deleteSandboxDirectory(String sandboxId) {
    try {
      Mounts.deleteTree(getSandboxDirectory(sandboxId));
    } catch (IOException e) {
      throw CriException.fromIoException("delete the pod's files under /run", e);
    }
  }

  public static Path getSandboxDirectory(String sandboxId) {
    return SANDBOXES.resolve(sandboxId);
  }

  /** Returns the mount point of the pod's {@code /dev/shm}. */
  public static Path getSharedMemory(String sandboxId) {
    return getSandboxDirectory(sandboxId).resolve("shm");
  }

  /** Returns the directory of the ID-mapped mounts of a container in a user namespace. */
  public static Path getContainerDirectory(String sandboxId, String containerId) {
    return getSandboxDirectory(sandboxId).resolve(containerId);
  }

  /**
   * Returns the pins of the namespaces that a sandbox creates. Every sandbox has a UTS pin, even if
   * its containers use the host's namespace, so that each has a mount that a reboot removes.
   */
  public static Map<Namespaces.Type, Path> getPins(String sandboxId, PodSandboxConfig config) {
    NamespaceOption modes = config.getLinux().getSecurityContext().getNamespaceOptions();
    Map<Namespaces.Type, Path> pins = new EnumMap<>(Namespaces.Type.class);
    if (modes.getNetwork() != NamespaceMode.NODE) {
      pins.put(Namespaces.Type.NET, NetworkNamespaces.getPinPath(sandboxId));
    }
    if (modes.getIpc() != NamespaceMode.NODE) {
      pins.put(Namespaces.Type.IPC, getPin(sandboxId, Namespaces.Type.IPC));
    }
    pins.put(Namespaces.Type.UTS, getPin(sandboxId, Namespaces.Type.UTS));
    if (UserNamespaces.find(modes).isPresent()) {
      pins.put(Namespaces.Type.USER, getPin(sandboxId, Namespaces.Type.USER));
    }
    return pins;
  }

  /** {@code type} is not NET, whose pin is where CNI plugins can reach it. */
  public static Path getPin(String sandboxId, Namespaces.Type type) {
    return getSandboxDirectory(sandboxId).resolve(type.getFileName());
  }

  private static void createDirectory(Path directory, String permissions) throws IOException {
    AtomicFiles.createDirectory(directory);
    Files.setPosixFilePermissions(directory, PosixFilePermissions.fromString(permissions));
  }
}
