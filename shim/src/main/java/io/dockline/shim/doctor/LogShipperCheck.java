package io.dockline.shim.doctor;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import io.dockline.shim.doctor.DockerChecks.ListedContainer;
import io.dockline.shim.linux.Daemons;
import io.dockline.shim.linux.Processes;
import io.dockline.shim.util.Text;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.regex.Pattern;

/** Finds log shippers that read only Docker's JSON files, which new pod containers do not write. */
final class LogShipperCheck {
  private static final Pattern JSON_LOG = Pattern.compile("[0-9a-f]{64}-json\\.log");

  /** These write the JSON files, or read those of adopted containers. */
  private static final Set<String> NODE_DAEMONS =
      Set.of("dockerd", "kubelet", "k3s-server", "k3s-agent");

  private LogShipperCheck() {}

  static List<Finding> run(Path dockerRoot, List<ListedContainer> containers) {
    Path jsonLogDirectory = dockerRoot.resolve("containers");
    List<Finding> findings = new ArrayList<>();
    for (ListedContainer container : containers) {
      List<Path> sources = container.mounts().stream().map(m -> Path.of(m.source())).toList();
      if (container.state().equals("running")
          && sources.contains(jsonLogDirectory)
          && sources.stream().noneMatch(Doctor.POD_LOG_DIRECTORY::startsWith)) {
        findings.add(
            describeShipper(
                "container %s mounts %s but not %s"
                    .formatted(
                        String.join(",", container.names()).replace("/", ""),
                        jsonLogDirectory,
                        Doctor.POD_LOG_DIRECTORY)));
      }
    }
    ProcessHandle.allProcesses()
        .forEach(process -> checkProcess((int) process.pid()).ifPresent(findings::add));
    return findings.isEmpty()
        ? List.of(Finding.ok("no log shipper was found that needs Docker's JSON files"))
        : findings;
  }

  private static Optional<Finding> checkProcess(int pid) {
    // A shipper's container may mount either directory anywhere, so only the path's end is matched.
    List<String> files = Daemons.listOpenFiles(pid).stream().map(Path::toString).toList();
    if (files.stream().noneMatch(file -> JSON_LOG.matcher(file).find())
        || files.stream().anyMatch(file -> file.contains("/pods/") && file.endsWith(".log"))) {
      return Optional.empty();
    }
    try {
      String name =
          Files.readString(Processes.getProcDirectory(pid).resolve("comm"), ISO_8859_1).strip();
      return NODE_DAEMONS.contains(name)
          ? Optional.empty()
          : Optional.of(
              describeShipper(
                  "process %s (PID %d) reads Docker's JSON logs and no CRI log"
                      .formatted(Text.quote(name), pid)));
    } catch (IOException _) {
      // The process has exited.
      return Optional.empty();
    }
  }

  private static Finding describeShipper(String evidence) {
    return Finding.warning(
        evidence + "; the pod containers that dockline starts write no JSON file",
        "have it read /var/log/pods or /var/log/containers, with a parser for the CRI format");
  }
}
