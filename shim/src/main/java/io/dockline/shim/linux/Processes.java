package io.dockline.shim.linux;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import io.dockline.shim.util.Deadline;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Optional;

/** Queries the host's processes through procfs. */
public final class Processes {
  private static final int CAP_NET_ADMIN = 12;
  static final int CAP_SYS_RESOURCE = 24;
  private static final String BOUNDING_SET_PREFIX = "CapBnd:";
  private static final Duration EXIT_POLL_INTERVAL = Duration.ofMillis(4);

  private Processes() {}

  public static Path getProcDirectory(int pid) {
    return Path.of("/proc/" + pid);
  }

  public static Path getNetworkNamespace(int pid) {
    return getProcDirectory(pid).resolve("ns/net");
  }

  /**
   * Whether {@code pid} is in the container's cgroup, whose path contains {@code containerId}.
   * False if procfs cannot be read; to detect an exit, use {@link #isAlive}.
   */
  public static boolean belongsToContainer(int pid, String containerId) {
    try {
      return readProcFile(getProcDirectory(pid).resolve("cgroup")).contains(containerId);
    } catch (IOException _) {
      return false;
    }
  }

  /**
   * Returns whether {@code pid} is a running process of the container. A zombie has exited, and so
   * has a process whose PID was reused. If procfs cannot be read, for example at the descriptor
   * limit, the result is true: an exit is reported only on evidence.
   *
   * <p>Reads two small procfs files, and takes no memory lock of the container's process.
   */
  public static boolean isAlive(int pid, String containerId) {
    Path directory = getProcDirectory(pid);
    try {
      ProcessStat stat = ProcessStat.parse(readProcFile(directory.resolve("stat")));
      if (stat.isZombie()) {
        // A main thread that called pthread_exit is a zombie while the other threads run.
        return stat.threadCount() > 1;
      }
      // A privileged process can leave its cgroup.
      return readProcFile(directory.resolve("cgroup")).contains(containerId)
          || (stat.parentPid() > 0 && isShimOf(stat.parentPid(), pid, containerId));
    } catch (IOException _) {
      return !Files.notExists(directory);
    }
  }

  /** A shim's arguments name only its first container. */
  private static boolean isShimOf(int shimPid, int pid, String containerId) throws IOException {
    String arguments = readProcFile(getProcDirectory(shimPid).resolve("cmdline"));
    return arguments.contains("-id\0" + containerId)
        || (arguments.contains("containerd-shim")
            && findBundleDirectory(shimPid, pid, containerId).isPresent());
  }

  public static int readParentPid(int pid) throws IOException {
    return ProcessStat.parse(readProcFile(getProcDirectory(pid).resolve("stat"))).parentPid();
  }

  /** Returns the container's OCI bundle, if {@code shimPid} has started {@code pid} from it. */
  public static Optional<Path> findBundleDirectory(int shimPid, int pid, String containerId)
      throws IOException {
    try {
      // A shim runs in the bundle of its first container, which may have been deleted since.
      Path directory =
          Files.readSymbolicLink(getProcDirectory(shimPid).resolve("cwd"))
              .resolveSibling(containerId);
      boolean matches =
          readProcFile(directory.resolve("init.pid")).strip().equals(Integer.toString(pid));
      return matches ? Optional.of(directory) : Optional.empty();
    } catch (NoSuchFileException _) {
      return Optional.empty();
    }
  }

  private static String readProcFile(Path file) throws IOException {
    return Files.readString(file, ISO_8859_1);
  }

  /** The fields of {@code /proc/PID/stat} that {@link #isAlive} needs. */
  private record ProcessStat(boolean isZombie, int parentPid, int threadCount) {
    private static final int THREAD_COUNT_INDEX = 17;

    static ProcessStat parse(String content) {
      // The fields follow the command name, which may contain spaces and parentheses.
      String[] fields =
          content.substring(content.lastIndexOf(')') + 2).split(" ", THREAD_COUNT_INDEX + 2);
      return new ProcessStat(
          fields[0].equals("Z") || fields[0].equals("X"),
          Integer.parseInt(fields[1]),
          Integer.parseInt(fields[THREAD_COUNT_INDEX]));
    }
  }

  /** Whether any process is in the container's cgroup. An unreadable process counts as a match. */
  public static boolean hasAnyProcess(String containerId) {
    return ProcessHandle.allProcesses()
        .anyMatch(process -> mayBelongTo((int) process.pid(), containerId));
  }

  private static boolean mayBelongTo(int pid, String containerId) {
    Path directory = getProcDirectory(pid);
    try {
      return readProcFile(directory.resolve("cgroup")).contains(containerId);
    } catch (IOException _) {
      return !Files.notExists(directory);
    }
  }

  /** Kills a container's init process. True if it existed and exited within {@code timeout}. */
  public static boolean kill(int pid, String containerId, Duration timeout) {
    // ProcessHandle checks the start time, so a process that reuses the PID is not killed.
    ProcessHandle process = ProcessHandle.of(pid).orElse(null);
    if (process == null || !belongsToContainer(pid, containerId) || !process.destroyForcibly()) {
      return false;
    }
    return Deadline.after(timeout).waitUntil(() -> !process.isAlive(), EXIT_POLL_INTERVAL);
  }

  /** Whether {@code CAP_NET_ADMIN} is absent from the bounding set. False if the process exited. */
  public static boolean hasDroppedNetAdmin(int pid) {
    try {
      return !hasBoundingCapability(getProcDirectory(pid), CAP_NET_ADMIN);
    } catch (IOException _) {
      return false;
    }
  }

  /** Returns the minimum {@code oom_score_adj} that root may set on this host. */
  public static int getMinOomScore() throws IOException {
    if (hasBoundingCapability(Path.of("/proc/self"), CAP_SYS_RESOURCE)) {
      return -1000;
    }
    return Integer.parseInt(Files.readString(Path.of("/proc/self/oom_score_adj")).strip());
  }

  static boolean hasBoundingCapability(Path process, int capability) throws IOException {
    for (String line : Files.readAllLines(process.resolve("status"), ISO_8859_1)) {
      if (line.startsWith(BOUNDING_SET_PREFIX)) {
        long bits =
            Long.parseUnsignedLong(line.substring(BOUNDING_SET_PREFIX.length()).strip(), 16);
        return (bits >> capability & 1) == 1;
      }
    }
    throw new IOException(process + "/status has no " + BOUNDING_SET_PREFIX);
  }
}
