package io.dockline.shim.doctor;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.nio.charset.StandardCharsets.UTF_8;

import io.dockline.shim.linux.Processes;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.OptionalInt;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/** Finds the node's kubelet, and reads its settings. */
final class KubeletFinder {
  private static final Path SELF = Path.of("/proc/self");
  private static final Path KUBEADM_CONFIG = Path.of("/var/lib/kubelet/config.yaml");
  private static final Path KUBEADM_FLAGS = Path.of("/var/lib/kubelet/kubeadm-flags.env");
  private static final List<Path> EXTRA_FLAG_FILES =
      List.of(Path.of("/etc/default/kubelet"), Path.of("/etc/sysconfig/kubelet"));
  private static final Pattern VERSION = Pattern.compile("v1\\.(\\d{1,3})\\.");

  private KubeletFinder() {}

  /** Returns the running kubelet's directory in /proc. */
  static Optional<Path> findProcess() {
    try (Stream<ProcessHandle> processes = ProcessHandle.allProcesses()) {
      return processes
          .map(process -> Processes.getProcDirectory((int) process.pid()))
          .filter(KubeletFinder::isKubelet)
          .findFirst();
    }
  }

  static Optional<KubeletSettings> readRunningSettings() throws IOException {
    Path process = findProcess().orElse(null);
    if (process == null) {
      return Optional.empty();
    }
    List<String> arguments =
        List.of(new String(Files.readAllBytes(process.resolve("cmdline")), UTF_8).split("\0"));
    // An executable from a container's image must never run on the host.
    OptionalInt minorVersion =
        sharesNamespace(process, "mnt")
            ? readMinorVersion(process.resolve("exe").toString())
            : OptionalInt.empty();
    String source = "kubelet (PID " + process.getFileName() + ")";
    return Optional.of(
        KubeletSettings.read(source, arguments, path -> resolvePath(process, path), minorVersion));
  }

  /** Reads kubeadm's files, since kubelet exits when it cannot use its runtime. */
  static Optional<KubeletSettings> readKubeadmSettings() throws IOException {
    if (!Files.exists(KUBEADM_CONFIG)) {
      return Optional.empty();
    }
    List<String> arguments = new ArrayList<>(List.of("--config", KUBEADM_CONFIG.toString()));
    for (Path file : Stream.concat(Stream.of(KUBEADM_FLAGS), EXTRA_FLAG_FILES.stream()).toList()) {
      if (Files.exists(file)) {
        Files.readAllLines(file, ISO_8859_1).stream()
            .filter(line -> !line.strip().startsWith("#"))
            .map(line -> line.substring(line.indexOf('=') + 1).replaceAll("[\"']", ""))
            .forEach(line -> arguments.addAll(List.of(line.strip().split("\\s+"))));
      }
    }
    String source = "kubelet (not running; configured in " + KUBEADM_CONFIG.getParent() + ")";
    return Optional.of(
        KubeletSettings.read(source, arguments, Path::of, readMinorVersion("kubelet")));
  }

  /** Resolves {@code path} in the mount namespace and working directory of {@code process}. */
  private static Path resolvePath(Path process, String path) {
    return Path.of(process.toString(), path.startsWith("/") ? "root" : "cwd", path);
  }

  /** The name alone is not enough: any user can choose it, and a pod can run its own kubelet. */
  private static boolean isKubelet(Path process) {
    try {
      String status = Files.readString(process.resolve("status"), ISO_8859_1);
      return status.startsWith("Name:\tkubelet\n")
          && status.contains("\nUid:\t0\t0\t")
          && sharesNamespace(process, "pid")
          && sharesNamespace(process, "user");
    } catch (IOException _) {
      return false;
    }
  }

  private static boolean sharesNamespace(Path process, String namespace) throws IOException {
    return Files.isSameFile(process.resolve("ns/" + namespace), SELF.resolve("ns/" + namespace));
  }

  private static OptionalInt readMinorVersion(String program) {
    Matcher version = VERSION.matcher(Commands.readOutput(program, "--version").orElse(""));
    return version.find()
        ? OptionalInt.of(Integer.parseInt(version.group(1)))
        : OptionalInt.empty();
  }
}
