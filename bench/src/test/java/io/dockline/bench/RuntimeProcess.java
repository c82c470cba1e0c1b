package io.dockline.bench;

import io.dockline.test.fixture.Node;
import java.io.File;
import java.io.IOException;
import java.net.UnixDomainSocketAddress;
import java.nio.channels.SocketChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.function.BiPredicate;
import java.util.stream.Stream;

/** The process of a {@link RuntimeUnderTest}. */
final class RuntimeProcess {
  private final RuntimeUnderTest runtime;
  private final ProcessBuilder command;
  private Process process;

  RuntimeProcess(RuntimeUnderTest runtime) {
    this.runtime = runtime;
    File logFile = Node.getDirectory().resolve(runtime.displayName + ".log").toFile();
    command =
        runtime
            .prepareCommand()
            .redirectInput(new File("/dev/null"))
            .redirectErrorStream(true)
            .redirectOutput(ProcessBuilder.Redirect.appendTo(logFile));
  }

  /** Starts the process, and returns a new client as soon as its socket accepts connections. */
  TimingClient start(String... extraFlags) throws IOException, InterruptedException {
    List<String> arguments = command.command();
    process =
        command.command(Stream.concat(arguments.stream(), Stream.of(extraFlags)).toList()).start();
    command.command(arguments);
    while (true) {
      try (SocketChannel _ = SocketChannel.open(UnixDomainSocketAddress.of(runtime.socket))) {
        return new TimingClient(runtime.socket);
      } catch (IOException e) {
        if (!process.isAlive()) {
          throw new IOException(
              runtime.displayName + " exited during startup with code " + process.exitValue(), e);
        }
        Thread.sleep(2);
      }
    }
  }

  void kill() throws InterruptedException {
    process.destroyForcibly().waitFor();
  }

  long getPid() {
    return process.pid();
  }

  /** Reads a size, such as VmRSS, from /proc/PID/status. */
  double readStatusMebibytes(String field) throws IOException {
    return parseSizeField(Path.of("/proc/" + getPid() + "/status"), field) / 1024.0;
  }

  /**
   * The proportional set size of the server, dockerd, containerd, the shims and the pause
   * processes.
   */
  double readNodePssMebibytes() {
    long kibibytes = 0;
    for (ProcessHandle other : ProcessHandle.allProcesses().toList()) {
      Path directory = Path.of("/proc/" + other.pid());
      try {
        if (other.pid() == getPid()
            || Files.readString(directory.resolve("comm"))
                .strip()
                .matches("dockerd|containerd.*|pause")) {
          kibibytes += parseSizeField(directory.resolve("smaps_rollup"), "Pss");
        }
      } catch (IOException _) {
        // The process has exited, and uses no memory.
      }
    }
    return kibibytes / 1024.0;
  }

  private static long parseSizeField(Path procFile, String field) throws IOException {
    return Long.parseLong(
        Files.readString(procFile).replaceFirst("(?s).*\n" + field + ":\\s*(\\d+).*", "$1"));
  }

  /** The CPU time of the server and of its reaped children. */
  double getCpuMillis() {
    return sumCpuMillis((pid, _) -> pid == getPid());
  }

  /** As {@link #getCpuMillis()}, plus that of dockerd, containerd and every shim. */
  double getNodeCpuMillis() {
    return sumCpuMillis((pid, name) -> pid == getPid() || name.matches("dockerd|containerd.*"));
  }

  private static double sumCpuMillis(BiPredicate<Long, String> filter) {
    long ticks = 0;
    for (ProcessHandle process : ProcessHandle.allProcesses().toList()) {
      String stat;
      try {
        stat = Files.readString(Path.of("/proc/" + process.pid() + "/stat"));
      } catch (IOException _) {
        // The process has exited, so its time is now in its parent's cutime and cstime.
        continue;
      }
      int nameEnd = stat.lastIndexOf(')');
      if (filter.test(process.pid(), stat.substring(stat.indexOf('(') + 1, nameEnd))) {
        // utime, stime, cutime and cstime, in clock ticks of 10 ms.
        ticks +=
            Stream.of(stat.substring(nameEnd + 2).split(" "))
                .skip(11)
                .limit(4)
                .mapToLong(Long::parseLong)
                .sum();
      }
    }
    return ticks * 10.0;
  }
}
