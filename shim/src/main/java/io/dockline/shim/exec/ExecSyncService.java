package io.dockline.shim.exec;

import io.dockline.api.v1.ExecSyncRequest;
import io.dockline.api.v1.ExecSyncResponse;
import io.dockline.cgroups.FileDescriptorLimit;
import io.dockline.shim.state.Container;
import io.dockline.shim.util.CriException;
import io.dockline.shim.util.CriException.Code;
import io.dockline.shim.util.Deadline;
import io.netty.channel.EventLoopGroup;
import java.nio.file.Path;
import java.time.Duration;
import java.util.concurrent.Semaphore;
import java.util.function.BooleanSupplier;

/** The ExecSync RPC: runs a command to completion and responds with its output. Thread-safe. */
public final class ExecSyncService {
  /** Clients accept 16 MiB for the whole response message. */
  private static final int MAX_OUTPUT_BYTES = (16 << 20) - 1024;

  /** Each call holds two pipes, and a thread that waits for its process. */
  private static final int MAX_CONCURRENT_CALLS = FileDescriptorLimit.getShare(8, 1024);

  /** The smallest {@link MemoryBudget} that admits a reservation of {@link #MAX_OUTPUT_BYTES}. */
  private static final long MIN_BUDGET_BYTES = 22 << 20;

  private static final long MAX_BUFFER_BUDGET_BYTES = 32 << 20;
  private static final long MAX_RESPONSE_BUDGET_BYTES = 64 << 20;

  /** How long an unread response may hold memory that another call waits for. */
  private static final Duration RESPONSE_READ_TIMEOUT = Duration.ofSeconds(20);

  /** Replaces a timeout of 0. It is small enough that sums of nanoseconds do not overflow. */
  private static final Duration MAX_TIMEOUT = Duration.ofDays(100 * 365);

  /** Delivers the response of one call. */
  @FunctionalInterface
  public interface ResponseSender {
    /**
     * Sends {@code response}, and blocks until the transport no longer buffers it. If {@code
     * shouldAbort} becomes true first, resets the call and returns false.
     */
    boolean sendResponse(ExecSyncResponse response, BooleanSupplier shouldAbort)
        throws InterruptedException;
  }

  private final ExecLauncher launcher;
  private final SyncCommandRunner commandRunner;
  private final Path spillDirectory;
  private final Semaphore callPermits = new Semaphore(MAX_CONCURRENT_CALLS);

  /** For the output of running commands. */
  private final MemoryBudget bufferBudget = createBudget(MAX_BUFFER_BUDGET_BYTES);

  /** For responses being sent. Each exists once on the heap and once in direct memory. */
  private final MemoryBudget responseBudget = createBudget(MAX_RESPONSE_BUDGET_BYTES);

  public ExecSyncService(ExecLauncher launcher, EventLoopGroup eventLoops, Path spillDirectory) {
    this.launcher = launcher;
    this.spillDirectory = spillDirectory;
    commandRunner = new SyncCommandRunner(launcher, eventLoops);
  }

  /** Blocks until the response is sent. An interrupt cancels the call and kills the command. */
  public void execSync(ExecSyncRequest request, ResponseSender sender) {
    ExecRequestValidator.validateCommand(request.getCmdList());
    if (request.getTimeout() < 0) {
      throw CriException.invalidArgument(
          "timeout", "must not be negative, got " + request.getTimeout());
    }
    Container container = launcher.getRunningContainerOrThrow(request.getContainerId());
    String action = "exec in " + container;
    try (MemoryBudget.Reservation responseMemory = responseBudget.createReservation()) {
      sendResponse(runAndBuildResponse(container, request, responseMemory), sender);
    } catch (CriException e) {
      throw e.withContext(action);
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      throw new CriException(Code.CANCELLED, action + ": the call was cancelled", e);
    }
  }

  private ExecSyncResponse runAndBuildResponse(
      Container container, ExecSyncRequest request, MemoryBudget.Reservation responseMemory)
      throws InterruptedException {
    if (!callPermits.tryAcquire()) {
      throw new CriException(
          Code.RESOURCE_EXHAUSTED,
          "the limit of %d concurrent ExecSync calls is reached".formatted(MAX_CONCURRENT_CALLS));
    }
    try (SpillableBuffer stdout = createBuffer();
        SpillableBuffer stderr = createBuffer()) {
      int exitCode =
          commandRunner.runCommand(
              container, request.getCmdList(), getTimeout(request), stdout, stderr);
      int outputBytes = Math.min(stdout.getSize() + stderr.getSize(), MAX_OUTPUT_BYTES);
      responseMemory.reserveBytes(outputBytes);
      // If the two streams do not both fit, each may use at least half of the response.
      int stderrBytes =
          Math.min(stderr.getSize(), Math.max(outputBytes / 2, outputBytes - stdout.getSize()));
      return ExecSyncResponse.newBuilder()
          .setStdout(stdout.readPrefix(outputBytes - stderrBytes))
          .setStderr(stderr.readPrefix(stderrBytes))
          .setExitCode(exitCode)
          .build();
    } finally {
      callPermits.release();
    }
  }

  private void sendResponse(ExecSyncResponse response, ResponseSender sender)
      throws InterruptedException {
    Deadline deadline = Deadline.after(RESPONSE_READ_TIMEOUT);
    if (!sender.sendResponse(response, () -> deadline.isExpired() && responseBudget.hasWaiters())) {
      throw new CriException(
          Code.RESOURCE_EXHAUSTED,
          "the client did not read the response of %d bytes within %ds, and other calls need memory"
              .formatted(response.getSerializedSize(), RESPONSE_READ_TIMEOUT.toSeconds()));
    }
  }

  private SpillableBuffer createBuffer() {
    return new SpillableBuffer(bufferBudget, spillDirectory, MAX_OUTPUT_BYTES);
  }

  /** Each budget is a quarter of the maximum heap, which follows the cgroup's memory limit. */
  private static MemoryBudget createBudget(long maxBytes) {
    return new MemoryBudget(
        Math.clamp(Runtime.getRuntime().maxMemory() / 4, MIN_BUDGET_BYTES, maxBytes));
  }

  private static Duration getTimeout(ExecSyncRequest request) {
    long seconds = request.getTimeout();
    return seconds == 0 || seconds > MAX_TIMEOUT.toSeconds()
        ? MAX_TIMEOUT
        : Duration.ofSeconds(seconds);
  }
}
