package io.dockline.shim.exec;

import io.dockline.api.v1.ContainerConfig;
import io.dockline.shim.docker.AttachApi;
import io.dockline.shim.linux.Processes;
import io.dockline.shim.state.Container;
import io.dockline.shim.util.CriException;
import io.dockline.shim.util.CriException.Code;
import io.dockline.streaming.Command;
import io.dockline.streaming.Stdio;
import io.dockline.streaming.TerminalSize;
import io.netty.buffer.ByteBuf;
import io.netty.channel.EventLoop;
import java.time.Duration;
import java.util.concurrent.Future;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * The relay of an attach session. It reports success whatever the container's exit code, which
 * clients read from the container status: {@code kubectl run} treats an error here as a failure to
 * attach, and prints the log again.
 */
final class AttachRelay extends StreamRelay {
  /**
   * How long output is relayed after EOF on stdin. An API server that translates WebSocket to SPDY
   * reports a disconnected client only by that EOF.
   */
  private static final Duration DETACH_DELAY = Duration.ofSeconds(5);

  /**
   * How long the client may be unwritable. Docker writes a container's output to its log and to all
   * attached clients in sequence, so one client that does not read blocks them all:
   * https://github.com/moby/moby/blob/v28.5.2/container/stream/bytespipe/bytespipe.go
   */
  private static final Duration STALL_TIMEOUT = Duration.ofSeconds(10);

  private static final Duration EXIT_POLL_INTERVAL = Duration.ofMillis(200);

  /** Exceeds what Docker and the pipes buffer for stdout and stderr of one process. */
  private static final int MAX_DRAIN_BYTES = 6 << 20;

  private final AttachApi docker;
  private final Container container;
  private final ContainerConfig config;
  private final Command.Client client;
  private @Nullable Future<?> detachTimer;
  private @Nullable Future<?> stallTimer;
  private boolean exitPollScheduled;
  private boolean draining;
  private long bytesSinceUnwritable;

  private AttachRelay(
      AttachApi docker,
      Container container,
      EventLoop eventLoop,
      Command.Client client,
      @Nullable TerminalSize initialSize) {
    super(eventLoop, client, "attach to " + container, initialSize);
    this.docker = docker;
    this.container = container;
    this.client = client;
    config = container.config();
  }

  static Command createCommand(AttachApi docker, Container container, Stdio stdio) {
    return (eventLoop, client, initialSize) -> {
      AttachRelay relay = new AttachRelay(docker, container, eventLoop, client, initialSize);
      relay.checkProcessAlive(
          alive -> {
            if (!alive) {
              throw new CriException(Code.FAILED_PRECONDITION, "the container is not running");
            }
            relay.runBlocking(
                () -> docker.prepareAttach(container.id(), stdio.stdin(), relay.config.getTty()),
                relay::connectStream);
          });
      return relay;
    };
  }

  @Override
  public void onConnected() {
    markReady();
    checkProcessAlive(
        alive -> {
          // If the container exited just before the attach, Docker waits for its next start:
          // https://github.com/moby/moby/blob/v28.5.2/daemon/attach.go
          if (!alive) {
            scheduleDetach();
          }
        });
  }

  @Override
  public void onClosed(@Nullable CriException failure) {
    if (failure != null) {
      reportFailure(failure);
      return;
    }
    checkProcessAlive(
        alive -> {
          if (alive) {
            throw new CriException(
                Code.UNAVAILABLE, "Docker closed the stream while the container was running");
          }
          reportExit(0);
        });
  }

  @Override
  public void closeStdin() {
    if (config.getStdinOnce() && !config.getTty()) {
      closeStdinPipe();
      return;
    }
    if (config.getStdinOnce()) {
      sendEofCharacter();
    }
    scheduleDetach();
  }

  @Override
  public void onOutput(boolean isStderr, ByteBuf data) {
    if (!isClientWritable()) {
      bytesSinceUnwritable += data.readableBytes();
      updateAutoRead();
    }
    super.onOutput(isStderr, data);
  }

  @Override
  public void setOutputWritable(boolean writable) {
    super.setOutputWritable(writable);
    if (writable) {
      bytesSinceUnwritable = 0;
    } else {
      scheduleExitPoll();
    }
    updateAutoRead();
    cancelTimer(stallTimer);
    stallTimer = writable ? null : scheduleTask(STALL_TIMEOUT, this::disconnectStalledClient);
  }

  @Override
  public void onClientDisconnected() {
    close();
  }

  @Override
  void close() {
    super.close();
    cancelTimer(detachTimer);
    cancelTimer(stallTimer);
  }

  @Override
  void applyTerminalSize(TerminalSize size) {
    if (config.getTty()) {
      docker.resizeContainer(container.id(), size.width(), size.height());
    }
  }

  /** Reads procfs, and passes the result to {@code callback} on the event loop. */
  private void checkProcessAlive(Consumer<Boolean> callback) {
    runBlocking(() -> Processes.isAlive(container.process().getPid(), container.id()), callback);
  }

  private void updateAutoRead() {
    setAutoRead(isClientWritable() || (draining && bytesSinceUnwritable < MAX_DRAIN_BYTES));
  }

  /**
   * Polls for the exit while the client is not writable, and then reads the remaining output
   * without back-pressure. Docker discards what is still in the pipes 2 s after the exit:
   * https://github.com/moby/moby/blob/docker-v29.7.2/daemon/monitor.go#L226
   */
  private void scheduleExitPoll() {
    if (exitPollScheduled) {
      return;
    }
    exitPollScheduled = true;
    Future<?> _ =
        scheduleTask(
            EXIT_POLL_INTERVAL,
            () ->
                checkProcessAlive(
                    alive -> {
                      exitPollScheduled = false;
                      draining = !alive;
                      updateAutoRead();
                      if (!isClientWritable()) {
                        scheduleExitPoll();
                      }
                    }));
  }

  /** Ends the session after {@link #DETACH_DELAY}, or later if output is still waiting. */
  private void scheduleDetach() {
    cancelTimer(detachTimer);
    detachTimer =
        scheduleTask(
            DETACH_DELAY,
            () -> {
              if (isClientWritable()) {
                reportExit(0);
              } else {
                scheduleDetach();
              }
            });
  }

  private void disconnectStalledClient() {
    close();
    client.disconnectWithError(
        "the client did not read the container's output for %ds"
            .formatted(STALL_TIMEOUT.toSeconds()));
  }

  private static void cancelTimer(@Nullable Future<?> timer) {
    if (timer != null) {
      timer.cancel(false);
    }
  }
}
