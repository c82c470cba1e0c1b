package io.dockline.shim.oci;

import com.fasterxml.jackson.databind.node.ObjectNode;
import io.dockline.api.v1.IDMapping;
import io.dockline.api.v1.Mount;
import io.dockline.api.v1.UserNamespace;
import io.dockline.shim.linux.IdMappedOverlay;
import io.dockline.shim.linux.Mounts;
import io.dockline.shim.linux.Namespaces;
import io.dockline.shim.util.AtomicFiles;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFilePermissions;
import java.util.Map;
import java.util.function.IntUnaryOperator;
import java.util.stream.Stream;

/**
 * The root filesystem and image volumes of a container in a user namespace. The mapped root cannot
 * traverse Docker's directories, so they are mounted in the sandbox's directory until the runtime
 * has copied them into the container's mount namespace.
 */
final class UserNamespaceMounts {
  private UserNamespaceMounts() {}

  /** Mounts them, and writes their paths into {@code spec}. */
  static void mount(
      ObjectNode spec, WrappedContainer container, UserNamespace owner, Path dockerRoot)
      throws IOException {
    Path userNamespace = RuntimePaths.getPin(container.sandboxId(), Namespaces.Type.USER);
    Path driverHome = dockerRoot.resolve("overlay2");
    Path directory = getDirectory(container);
    Mounts.deleteTree(directory);
    Path scratch = directory.resolve("private/layers");
    AtomicFiles.createDirectory(scratch);
    allowTraversal(RuntimePaths.getSandboxDirectory(container.sandboxId()), owner);
    allowTraversal(directory, owner);

    ObjectNode root = spec.withObjectProperty("root");
    Path dockerMount = Path.of(root.path("path").asText());
    IdMappedOverlay.read(dockerMount, driverHome)
        .remount(userNamespace, toMapper(owner.getUids(0)), toMapper(owner.getGids(0)), scratch);
    Path rootfs = Files.createDirectory(directory.resolve("rootfs"));
    Mounts.bind(dockerMount, rootfs);
    root.put("path", rootfs.toString());

    Map<Path, Mount> requested = MountEditor.indexByTarget(container.config().getMountsList());
    int imageCount = 0;
    for (ObjectNode mount : MountEditor.listMounts(spec)) {
      Mount request =
          requested.getOrDefault(MountEditor.getTarget(mount), Mount.getDefaultInstance());
      if (!request.getImage().getImage().isEmpty() && request.getUidMappingsCount() > 0) {
        Path target = Files.createDirectory(directory.resolve("image-" + imageCount++));
        Path source =
            IdMappedOverlay.read(Path.of(mount.path("source").asText()), driverHome)
                .mountReadOnly(userNamespace, target, scratch);
        mount.put("source", source.toString());
      }
    }
  }

  /** Detaches the host's copies. The empty root directory stays, since runc's exec enters it. */
  static void unmount(WrappedContainer container) throws IOException {
    Path directory = getDirectory(container);
    if (Files.isDirectory(directory)) {
      try (Stream<Path> children = Files.list(directory)) {
        for (Path child : children.toList()) {
          Mounts.unmount(child);
        }
      }
    }
  }

  private static Path getDirectory(WrappedContainer container) {
    return RuntimePaths.getContainerDirectory(container.sandboxId(), container.id());
  }

  private static void allowTraversal(Path directory, UserNamespace owner) throws IOException {
    Files.setAttribute(directory, "unix:gid", owner.getGids(0).getHostId());
    Files.setPosixFilePermissions(directory, PosixFilePermissions.fromString("rwx--x---"));
  }

  /** Keeps an ID that an earlier attempt has mapped, or that is outside the mapping. */
  static IntUnaryOperator toMapper(IDMapping mapping) {
    return id ->
        Integer.compareUnsigned(id - mapping.getHostId(), mapping.getLength()) < 0
                || Integer.compareUnsigned(id, mapping.getLength()) >= 0
            ? id
            : id + mapping.getHostId();
  }
}
