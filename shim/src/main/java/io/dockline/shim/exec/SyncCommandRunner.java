package io.dockline.shim.exec;

import io.dockline.shim.state.Container;
import io.dockline.shim.util.CriException;
import io.dockline.shim.util.CriException.Code;
import io.dockline.shim.util.Deadline;
import io.netty.channel.EventLoopGroup;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Runs the command of an ExecSync, and kills it on a timeout. Thread-safe. */
final class SyncCommandRunner {
  private static final Logger LOG = LoggerFactory.getLogger(SyncCommandRunner.class);
  private static final int CONCURRENT_STARTS_PER_PROCESSOR = 4;

  /** A start that takes longer is waiting for something other than a processor. */
  private static final Duration START_PERMIT_TIMEOUT = Duration.ofMillis(400);

  /** Added to the timeout of a command that has exited, while a child holds its output open. */
  private static final Duration STREAM_CLOSE_TIMEOUT =
      ExecStream.OUTPUT_CLOSE_TIMEOUT.plusSeconds(1);

  /** How long the response waits for the kill, which proceeds after that. */
  private static final Duration KILL_TIMEOUT = Duration.ofSeconds(10);

  private final ExecLauncher launcher;
  private final EventLoopGroup eventLoops;
  private final ExecStartLimiter startLimiter =
      new ExecStartLimiter(
          CONCURRENT_STARTS_PER_PROCESSOR * Runtime.getRuntime().availableProcessors(),
          START_PERMIT_TIMEOUT);

  SyncCommandRunner(ExecLauncher launcher, EventLoopGroup eventLoops) {
    this.launcher = launcher;
    this.eventLoops = eventLoops;
  }

  /**
   * Returns the exit code. {@code timeout} begins when {@link ExecStartLimiter} admits the start.
   */
  int runCommand(
      Container container,
      List<String> cmd,
      Duration timeout,
      SpillableBuffer stdout,
      SpillableBuffer stderr)
      throws InterruptedException {
    ExecStartLimiter.Permit permit = startLimiter.acquirePermit(container.id());
    Deadline deadline = Deadline.after(timeout);
    ExecSpec spec = new ExecSpec(cmd, /* stdin= */ false, /* tty= */ false, null);
    ExecProcess process = launcher.launch(container, spec, /* killable= */ true);
    process.runAfterStart(permit::close);
    try (OutputQueue output = OutputQueue.open(process, eventLoops.next())) {
      try {
        if (output.drainTo(stdout, stderr, deadline)
            || (process.hasExited()
                && output.drainTo(stdout, stderr, Deadline.after(STREAM_CLOSE_TIMEOUT)))) {
          return process.getExitCode();
        }
        throw new CriException(
            Code.DEADLINE_EXCEEDED,
            "the command timed out after %ds".formatted(timeout.toSeconds()));
      } catch (CriException | InterruptedException e) {
        // Before the pipes close: after a SIGPIPE, a script would run its next command.
        killCommand(container, process);
        throw e;
      }
    }
  }

  private static void killCommand(Container container, ExecProcess process)
      throws InterruptedException {
    try {
      process.killTree().get(KILL_TIMEOUT.toMillis(), TimeUnit.MILLISECONDS);
    } catch (ExecutionException e) {
      LOG.warn("kill the ExecSync command in {}", container, e.getCause());
    } catch (TimeoutException _) {
      LOG.warn(
          "the kill of an ExecSync command in {} is taking over {}s",
          container,
          KILL_TIMEOUT.toSeconds());
    }
  }
}
