package io.dockline.shim.container;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.dockline.api.v1.LinuxContainerSecurityContext;
import io.dockline.api.v1.Mount;
import io.dockline.api.v1.NamespaceMode;
import io.dockline.api.v1.PodSandboxConfig;
import io.dockline.shim.oci.RuntimePaths;
import io.dockline.shim.persistence.StateDirectory;
import io.dockline.shim.spec.PodFileText;
import io.dockline.shim.spec.SandboxTranslator;
import io.dockline.shim.state.Sandbox;
import io.dockline.shim.util.AtomicFiles;
import io.dockline.shim.util.CriException;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFilePermissions;
import java.util.ArrayList;
import java.util.List;

/** A pod's {@code resolv.conf}, {@code hosts} and {@code hostname}, which its containers share. */
public final class PodFiles {
  private static final Path ETC = Path.of("/etc");
  private static final List<String> NAMES = List.of("resolv.conf", "hosts", "hostname");

  private final StateDirectory state;

  public PodFiles(StateDirectory state) {
    this.state = state;
  }

  /** Overwrites the files in place, so that containers that mount them see the new content. */
  public void write(Sandbox sandbox) {
    for (String name : NAMES) {
      writeFile(sandbox, sandbox.config(), name);
    }
  }

  /**
   * Recreates lost files, which Docker needs to start a container and for {@code docker cp}. An
   * adopted sandbox is skipped: only a CreateContainer request has its DNS settings.
   */
  public void restoreMissing(Sandbox sandbox) {
    if (!sandbox.record().getAdopted()) {
      writeMissing(sandbox, sandbox.config());
    }
  }

  private void writeMissing(Sandbox sandbox, PodSandboxConfig config) {
    for (String name : NAMES) {
      if (!Files.isRegularFile(state.getSandboxDirectory(sandbox.id()).resolve(name))) {
        writeFile(sandbox, config, name);
      }
    }
  }

  /**
   * Returns the mounts of the files and of a pinned {@code /dev/shm}, after writing any missing
   * file from {@code config}.
   */
  List<Mount> prepareMounts(
      Sandbox sandbox, PodSandboxConfig config, LinuxContainerSecurityContext security) {
    writeMissing(sandbox, config);
    List<Mount> mounts = new ArrayList<>();
    for (String name : NAMES) {
      Path file = state.getSandboxDirectory(sandbox.id()).resolve(name);
      mounts.add(toMount(file, ETC.resolve(name), security.getReadonlyRootfs()));
    }
    if (sandbox.hasOwnSharedMemory()
        && security.getNamespaceOptions().getIpc() == NamespaceMode.POD) {
      mounts.add(toMount(RuntimePaths.getSharedMemory(sandbox.id()), Path.of("/dev/shm"), false));
    }
    return mounts;
  }

  private static Mount toMount(Path source, Path target, boolean readOnly) {
    return Mount.newBuilder()
        .setHostPath(source.toString())
        .setContainerPath(target.toString())
        .setReadonly(readOnly)
        .setSelinuxRelabel(true)
        .build();
  }

  private void writeFile(Sandbox sandbox, PodSandboxConfig config, String name) {
    Path directory = state.getSandboxDirectory(sandbox.id());
    try {
      if (!Files.isDirectory(directory)) {
        AtomicFiles.createDirectory(directory);
      }
      Path file = directory.resolve(name);
      // Docker creates a directory in place of a relabeled mount's missing source.
      if (Files.isDirectory(file)) {
        Files.delete(file);
      }
      Files.write(file, getContent(sandbox, config, name));
      Files.setPosixFilePermissions(file, PosixFilePermissions.fromString("rw-r--r--"));
    } catch (IOException e) {
      throw CriException.fromIoException("write the pod's " + name, e);
    }
  }

  private static byte[] getContent(Sandbox sandbox, PodSandboxConfig config, String name)
      throws IOException {
    return switch (name) {
      case "resolv.conf" ->
          config.hasDnsConfig()
              ? PodFileText.formatResolvConf(config.getDnsConfig()).getBytes(UTF_8)
              : readHostFile(name);
      case "hosts" ->
          sandbox.usesHostNetwork()
              ? readHostFile(name)
              : PodFileText.formatHosts(getHostname(sandbox), sandbox.record().getIpsList())
                  .getBytes(UTF_8);
      default -> (getHostname(sandbox) + "\n").getBytes(UTF_8);
    };
  }

  private static String getHostname(Sandbox sandbox) throws IOException {
    return SandboxTranslator.usesHostUts(sandbox.config())
        ? Files.readAllLines(Path.of("/proc/sys/kernel/hostname")).getFirst()
        : SandboxTranslator.getHostname(sandbox.id(), sandbox.config());
  }

  private static byte[] readHostFile(String name) throws IOException {
    Path file = ETC.resolve(name);
    return Files.exists(file) ? Files.readAllBytes(file) : new byte[0];
  }
}
