package io.dockline.shim.exec;

import io.dockline.shim.exec.RuntimeExec.StartedCommand;
import io.dockline.shim.linux.ChildProcesses;
import io.dockline.shim.linux.Descriptors;
import io.dockline.shim.linux.Processes;
import io.dockline.shim.linux.Syscalls;
import io.dockline.shim.state.Container;
import io.dockline.shim.util.CriException;
import io.dockline.shim.util.CriException.Code;
import io.dockline.shim.util.StdioStream;
import io.dockline.shim.util.TaskExecutors;
import io.dockline.streaming.TerminalSize;
import io.netty.channel.EventLoop;
import java.io.IOException;
import java.time.Duration;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import org.jspecify.annotations.Nullable;

/** One command in a container, from its start to its exit code. Thread-safe. */
final class ExecProcess implements StdioStream.Connector {
  /** How long a runtime may take to finish the start of a command that must be killed. */
  private static final Duration KILL_START_TIMEOUT = Duration.ofSeconds(2);

  /** The time between SIGHUP and SIGKILL, after the client of a TTY has disconnected. */
  private static final Duration HANGUP_GRACE_PERIOD = Duration.ofSeconds(5);

  private final CompletableFuture<Process> runtime = new CompletableFuture<>();
  private final CompletableFuture<StartedCommand> started = new CompletableFuture<>();
  private final CompletableFuture<Integer> exitCode = new CompletableFuture<>();
  private final Container container;
  private final ExecProcessTree processTree;
  private final ExecSpec spec;
  private volatile @Nullable ProcessTag tag;

  ExecProcess(Container container, ExecProcessTree processTree, ExecSpec spec) {
    this.container = container;
    this.processTree = processTree;
    this.spec = spec;
  }

  /** Starts the command and waits for its exit, on a platform thread. */
  void run(OrphanReaper reaper, ExecTargetCache targets, boolean killable, Duration startTimeout) {
    try {
      reaper.start();
      tag = killable ? ProcessTag.acquire() : null;
      exitCode.complete(runCommand(targets.getTarget(container), startTimeout));
    } catch (IOException | InterruptedException | RuntimeException | LinkageError e) {
      targets.invalidateTarget(container);
      CriException failure = toFailure(e);
      started.completeExceptionally(failure);
      exitCode.completeExceptionally(failure);
    } finally {
      Optional.ofNullable(tag).ifPresent(ProcessTag::release);
    }
  }

  /** The stream closes after the exit, or with the reason for which the command did not start. */
  @Override
  public StdioStream connect(EventLoop eventLoop, StdioStream.Listener listener) {
    return ExecStream.open(
        eventLoop, listener, started.thenApply(StartedCommand::endpoints), exitCode, spec.tty());
  }

  /** Runs {@code action} once the start has succeeded or failed. It must not block. */
  void runAfterStart(Runnable action) {
    Future<?> _ = started.whenComplete((_, _) -> action.run());
  }

  boolean hasExited() {
    return exitCode.isDone();
  }

  /** Valid once the stream has closed without a failure. */
  int getExitCode() {
    return exitCode.resultNow();
  }

  /** Sets the size of the TTY of a started command. Makes a native call. */
  void resizeTerminal(TerminalSize size) {
    try {
      Descriptors.setTerminalSize(
          started.resultNow().endpoints().stdout(), size.width(), size.height());
    } catch (IOException e) {
      throw CriException.fromIoException("resize the TTY", e);
    }
  }

  /** Kills the command and its descendants. The result completes when they have exited. */
  CompletableFuture<?> killTree() {
    if (!started.isDone()) {
      Future<?> _ =
          TaskExecutors.schedule(
              KILL_START_TIMEOUT,
              () -> {
                Future<?> _ =
                    runtime.thenAcceptAsync(RuntimeExec::killRuntime, TaskExecutors.BLOCKING);
              });
    }
    return started.handleAsync(
        (_, _) -> {
          ProcessTag commandTag = tag;
          if (commandTag != null) {
            processTree.killAll(findRunningPid().orElse(null), commandTag);
          }
          return true;
        },
        TaskExecutors.BLOCKING);
  }

  /** Signals a hangup of the TTY, and kills a command that would then wait for input for ever. */
  void hangUp() {
    Future<?> _ =
        started.thenRunAsync(
            () -> findRunningPid().flatMap(HostProcess::find).ifPresent(this::hangUpSession),
            TaskExecutors.BLOCKING);
  }

  private void hangUpSession(HostProcess sessionLeader) {
    processTree.hangUpSession(sessionLeader);
    Future<?> _ =
        TaskExecutors.schedule(
            HANGUP_GRACE_PERIOD,
            () -> TaskExecutors.BLOCKING.execute(() -> sessionLeader.sendSignal(Syscalls.SIGKILL)));
  }

  private Optional<Integer> findRunningPid() {
    return started.state() == Future.State.SUCCESS && !hasExited()
        ? Optional.of(started.resultNow().pid())
        : Optional.empty();
  }

  private int runCommand(ExecTarget target, Duration startTimeout)
      throws IOException, InterruptedException {
    try (ExecFiles files = ExecFiles.chooseNames(target.bundleDirectory, tag)) {
      StartedCommand command =
          new RuntimeExec(target, files).startCommand(spec, startTimeout, runtime::complete);
      started.complete(command);
      return ChildProcesses.waitForExit(command.pid());
    }
  }

  private CriException toFailure(Throwable cause) {
    if (!started.isDone() && !Processes.isAlive(container.process().getPid(), container.id())) {
      return new CriException(Code.FAILED_PRECONDITION, "the container is not running", cause);
    }
    String action = started.isDone() ? "wait for the command" : "start the command";
    return switch (cause) {
      case CriException failure -> failure;
      case IOException failure -> CriException.fromIoException(action, failure);
      default -> new CriException(Code.INTERNAL, action + ": " + cause, cause);
    };
  }
}
