package io.dockline.shim.exec;

import com.fasterxml.jackson.databind.node.ObjectNode;
import io.dockline.shim.docker.DockerJson;
import io.dockline.shim.linux.Processes;
import io.dockline.shim.linux.Rlimit;
import io.dockline.shim.oci.Bundle;
import io.dockline.shim.oci.RuntimeInvocation;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.StringTokenizer;

/**
 * What all execs in one container have in common. It is not a record, whose {@code toString} would
 * have environment values. Immutable.
 */
final class ExecTarget {
  private static final int SERVER_PID = (int) ProcessHandle.current().pid();

  /** The approximate heap cost, apart from the container's environment. */
  private static final int OVERHEAD_BYTES = 8 << 10;

  /** The approximate heap cost of one environment variable, apart from its text. */
  private static final int VARIABLE_OVERHEAD_BYTES = 64;

  /** The host's IDs for root in the container's user namespace. */
  record RootIds(int uid, int gid) {}

  final String containerId;
  final Path bundleDirectory;
  final RuntimeInvocation runtime;
  final RootIds rootIds;
  private final ObjectNode process;
  private final String serverOomScore;
  private final String containerOomScore;

  /** Reads the bundle of the container whose first process is {@code firstPid}, and procfs. */
  ExecTarget(String containerId, int firstPid) throws IOException {
    Bundle bundle =
        Bundle.find(containerId, firstPid)
            .orElseThrow(() -> new IOException("process " + firstPid + " has no containerd shim"));
    this.containerId = containerId;
    bundleDirectory = bundle.getDirectory();
    runtime = bundle.readRuntime();
    rootIds =
        new RootIds(readHostIdOfRoot(firstPid, "uid_map"), readHostIdOfRoot(firstPid, "gid_map"));
    serverOomScore = Files.readString(getOomScoreFile(SERVER_PID));
    containerOomScore = Files.readString(getOomScoreFile(firstPid));
    process = bundle.readProcess();
    new ExecRlimits(
            Rlimit.readAll(SERVER_PID),
            Rlimit.readAll(bundle.getShimPid()),
            Rlimit.readAll(firstPid),
            Rlimit.canRaiseHardLimits())
        .applyTo(process);
  }

  /** Returns the OCI {@code process} that runs {@code spec}, as JSON. */
  byte[] encodeProcess(ExecSpec spec) throws IOException {
    return DockerJson.MAPPER.writeValueAsBytes(spec.toProcess(process));
  }

  /**
   * Gives {@code pid} the container's OOM score if it still has the server's. runc sets the score
   * of an exec, but crun 1.8 leaves the inherited one, which protects a process from the OOM
   * killer.
   */
  void replaceInheritedOomScore(int pid) {
    try {
      if (Files.readString(getOomScoreFile(pid)).equals(serverOomScore)) {
        Files.writeString(getOomScoreFile(pid), containerOomScore);
      }
    } catch (IOException _) {
      // The process has exited, or the server may not lower a score.
    }
  }

  private static Path getOomScoreFile(int pid) {
    return Processes.getProcDirectory(pid).resolve("oom_score_adj");
  }

  int estimateHeapBytes() {
    return OVERHEAD_BYTES
        + process
            .path("env")
            .valueStream()
            .mapToInt(variable -> variable.asText().length() + VARIABLE_OVERHEAD_BYTES)
            .sum();
  }

  /** Each line of {@code mapFile} has an ID in the namespace, its ID on the host, and a count. */
  private static int readHostIdOfRoot(int pid, String mapFile) throws IOException {
    for (String line : Files.readAllLines(Processes.getProcDirectory(pid).resolve(mapFile))) {
      StringTokenizer fields = new StringTokenizer(line);
      if (fields.nextToken().equals("0")) {
        return Integer.parseUnsignedInt(fields.nextToken());
      }
    }
    return 0;
  }
}
