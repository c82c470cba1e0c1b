package io.dockline.shim.exec;

import io.dockline.shim.linux.ChildProcesses;
import io.dockline.shim.linux.Descriptors;
import io.dockline.shim.util.CriException;
import io.dockline.shim.util.CriException.Code;
import io.dockline.shim.util.Text;
import io.netty.channel.unix.FileDescriptor;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.function.Consumer;

/**
 * One call of the OCI runtime's {@code exec --detach}, which starts a command and exits. The
 * command then has the server as its parent, and its streams lead to the server directly.
 */
record RuntimeExec(ExecTarget target, ExecFiles files) {
  /** A command that is running, or has exited and has not been reaped. */
  record StartedCommand(int pid, ExecStdio.Endpoints endpoints) {}

  /**
   * Blocks until the runtime has started the command.
   *
   * @param onRuntimeStarted receives the runtime's process, which it may kill
   */
  StartedCommand startCommand(ExecSpec spec, Duration timeout, Consumer<Process> onRuntimeStarted)
      throws IOException, InterruptedException {
    // The file has environment values, so it must not survive a crash of the server.
    FileDescriptor processFile = Descriptors.createMemoryFile("process.json");
    try (ExecStdio stdio = new ExecStdio()) {
      Files.write(Descriptors.getPath(processFile), target.encodeProcess(spec));
      Process runtime = startRuntime(prepareCall(spec, Descriptors.getPath(processFile), stdio));
      target.replaceInheritedOomScore((int) runtime.pid());
      onRuntimeStarted.accept(runtime);
      awaitSuccess(runtime, timeout);
      int pid = files.readPid();
      // The runtime may have forked before its own score was replaced.
      target.replaceInheritedOomScore(pid);
      return new StartedCommand(pid, stdio.takeEndpoints());
    } finally {
      Descriptors.close(processFile);
    }
  }

  /** Kills {@code runtime}, which may be a script that runs the real one as its child. */
  static void killRuntime(Process runtime) {
    if (runtime.isAlive()) {
      runtime.descendants().forEach(ProcessHandle::destroyForcibly);
      runtime.destroyForcibly();
    }
  }

  private ProcessBuilder prepareCall(ExecSpec spec, Path processFile, ExecStdio stdio)
      throws IOException {
    ProcessBuilder call =
        target.runtime.prepareCall(files.getLog(), List.of("exec", "--detach", "--process"));
    // The start is sequential, and Go would spend CPU time on threads for more processors.
    call.environment().put("GOMAXPROCS", "1");
    List<String> arguments = call.command();
    arguments.addAll(List.of(processFile.toString(), "--pid-file", files.getPidFile().toString()));
    if (spec.tty()) {
      Path socket = stdio.createConsoleSocket(call, files.getConsoleSocket());
      arguments.addAll(List.of("--console-socket", socket.toString()));
    } else {
      stdio.createPipes(call, spec.stdin(), target.rootIds);
    }
    arguments.add(target.containerId);
    return call;
  }

  private Process startRuntime(ProcessBuilder call) throws IOException {
    ProcessTag tag = files.tag();
    if (tag == null) {
      return call.start();
    }
    ChildProcesses.setTimerSlack(tag.timerSlackNanos());
    try {
      return call.start();
    } finally {
      ChildProcesses.setTimerSlack(0);
    }
  }

  private void awaitSuccess(Process runtime, Duration timeout) throws InterruptedException {
    if (!runtime.waitFor(timeout)) {
      killRuntime(runtime);
      throw new CriException(
          Code.DEADLINE_EXCEEDED,
          "the OCI runtime did not start the command within %ds (--runtime-request-timeout)"
              .formatted(timeout.toSeconds()));
    }
    if (runtime.exitValue() != 0) {
      String reason =
          files
              .findRuntimeError()
              .orElse("the OCI runtime exited with code " + runtime.exitValue());
      throw new CriException(
          Code.INTERNAL, "the command did not start: " + Text.toSingleLine(reason));
    }
  }
}
