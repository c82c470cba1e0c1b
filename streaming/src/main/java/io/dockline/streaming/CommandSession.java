package io.dockline.streaming;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.netty.buffer.ByteBuf;
import io.netty.buffer.Unpooled;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.HashMap;
import java.util.HashSet;
import java.util.Map;
import java.util.Queue;
import java.util.Set;
import java.util.concurrent.Future;
import org.jspecify.annotations.Nullable;

/** An exec or attach session: waits for the client's streams, then starts the {@link Command}. */
final class CommandSession implements Session, Command.Client {
  private static final Set<String> STREAM_TYPES =
      Set.of("error", "stdin", "stdout", "stderr", "resize");
  private static final int MIN_RESIZE_VERSION = 3;

  /** How long the start of a TTY process is delayed so that it can have the client's size. */
  private static final Duration INITIAL_SIZE_TIMEOUT = Duration.ofMillis(250);

  /** Reading continues up to this limit, so that early stdin blocks no later stream or resize. */
  private static final int MAX_PENDING_STDIN_BYTES = 64 << 10;

  private static final int MAX_PENDING_STDIN_BUFFERS = 256;

  private final Transport transport;
  private final StreamRequest.RemoteCommand request;
  private final Protocol protocol;
  private final Limits limits;
  private final Map<String, MultiplexedStream> streamsByType = new HashMap<>();
  private final Set<String> missingTypes = new HashSet<>();

  /** Stdin that was received while {@link #stdinWritable} was false. */
  private final Queue<ByteBuf> pendingStdin = new ArrayDeque<>();

  private long pendingStdinBytes;
  private Future<?> timer;
  private Command.@Nullable Handle process;
  private @Nullable TerminalSize initialSize;
  private boolean stdinWritable;
  private boolean stdinEofPending;
  private boolean ended;

  CommandSession(
      Transport transport, StreamRequest.RemoteCommand request, Protocol protocol, Limits limits) {
    this.transport = transport;
    this.request = request;
    this.protocol = protocol;
    this.limits = limits;
    Stdio stdio = request.stdio();
    expectStream("error", true);
    expectStream("stdin", stdio.stdin());
    expectStream("stdout", stdio.stdout());
    expectStream("stderr", stdio.stderr());
    expectStream(
        "resize",
        stdio.tty() && (!protocol.hasSpdyStreams() || protocol.version() >= MIN_RESIZE_VERSION));
    timer =
        transport.scheduleTask(
            limits.setupTimeout(),
            () ->
                transport.closeWithWarning(
                    "the client did not open the streams %s within %ds"
                        .formatted(missingTypes, limits.setupTimeout().toSeconds())));
  }

  private void expectStream(String type, boolean expected) {
    if (expected) {
      missingTypes.add(type);
    }
  }

  @Override
  public MultiplexedStream.Listener onStreamOpened(
      MultiplexedStream stream, MultiplexedStream.Headers headers) {
    String type = headers.type();
    if (!STREAM_TYPES.contains(type)) {
      throw new ProtocolViolationException("unknown streamtype \"" + type + "\"");
    }
    if (streamsByType.putIfAbsent(type, stream) != null) {
      throw new ProtocolViolationException("duplicate streamtype \"" + type + "\"");
    }
    if (!missingTypes.remove(type)) {
      return ByteBuf::release;
    }
    if (missingTypes.isEmpty()) {
      timer.cancel(false);
      if (request.stdio().tty() && streamsByType.containsKey("resize") && initialSize == null) {
        timer = transport.scheduleTask(INITIAL_SIZE_TIMEOUT, this::startCommand);
      } else {
        startCommand();
      }
    }
    return switch (type) {
      case "stdin" -> new StdinListener();
      case "resize" -> new ResizeParser(this::resizeTerminal);
      default -> new OutputStreamListener();
    };
  }

  private void startCommand() {
    timer.cancel(false);
    process = request.command().start(transport.getEventLoop(), this, initialSize);
  }

  private void resizeTerminal(TerminalSize size) {
    if (ended) {
      return;
    }
    if (process != null) {
      process.resizeTerminal(size);
      return;
    }
    initialSize = size;
    if (missingTypes.isEmpty()) {
      startCommand();
    }
  }

  /** Writes {@link #pendingStdin}, and then a pending EOF, while stdin is writable. */
  private void forwardPendingStdin() {
    while (process != null && stdinWritable && !pendingStdin.isEmpty()) {
      ByteBuf data = pendingStdin.remove();
      pendingStdinBytes -= data.readableBytes();
      process.writeStdin(data);
    }
    if (process != null && stdinWritable && stdinEofPending) {
      stdinEofPending = false;
      process.closeStdin();
    }
    transport.setAutoRead(
        pendingStdinBytes <= MAX_PENDING_STDIN_BYTES
            && pendingStdin.size() <= MAX_PENDING_STDIN_BUFFERS);
  }

  @Override
  public void onReadComplete() {
    if (process != null && !ended) {
      process.flushStdin();
    }
  }

  @Override
  public void onWritabilityChanged(boolean writable) {
    if (process != null && !ended) {
      process.setOutputWritable(writable);
    }
  }

  @Override
  public void onClosed() {
    timer.cancel(false);
    if (markEnded() && process != null) {
      process.onClientDisconnected();
    }
  }

  @Override
  public void writeStdout(ByteBuf data) {
    writeOutput("stdout", request.stdio().stdout(), data);
  }

  @Override
  public void writeStderr(ByteBuf data) {
    writeOutput("stderr", request.stdio().stderr(), data);
  }

  private void writeOutput(String type, boolean requested, ByteBuf data) {
    MultiplexedStream stream = streamsByType.get(type);
    if (ended || !requested || stream == null) {
      data.release();
    } else {
      stream.write(data);
    }
  }

  @Override
  public void flushOutput() {
    transport.flush();
  }

  @Override
  public void setStdinWritable(boolean writable) {
    stdinWritable = writable && !ended;
    if (stdinWritable) {
      forwardPendingStdin();
      onReadComplete();
    }
  }

  @Override
  public void finishWithExitCode(int exitCode) {
    finishWithStatus(CommandStatus.formatExit(protocol, exitCode));
  }

  @Override
  public void finishWithError(String message) {
    finishWithStatus(CommandStatus.formatError(protocol, message));
  }

  @Override
  public void disconnectWithError(String message) {
    if (!ended) {
      transport.logWarning("disconnecting: " + message);
      finishWithError(message);
      timer = transport.scheduleTask(limits.stallTimeout(), transport::close);
    }
  }

  private void finishWithStatus(String status) {
    if (!markEnded()) {
      return;
    }
    MultiplexedStream errorStream = streamsByType.get("error");
    if (errorStream != null && !status.isEmpty()) {
      errorStream.write(Unpooled.wrappedBuffer(status.getBytes(UTF_8)));
      // A version 1 client reports success if stdout and stderr close before the error stream.
      errorStream.closeOutput();
    }
    streamsByType.values().forEach(MultiplexedStream::closeOutput);
    transport.setAutoRead(true);
    transport.closeGracefully();
  }

  /** Returns false if the session had already ended. */
  private boolean markEnded() {
    if (ended) {
      return false;
    }
    ended = true;
    stdinWritable = false;
    timer.cancel(false);
    pendingStdin.forEach(ByteBuf::release);
    pendingStdin.clear();
    pendingStdinBytes = 0;
    return true;
  }

  /** For a stream that only the server writes. A client resets one only when it disconnects. */
  private class OutputStreamListener implements MultiplexedStream.Listener {
    @Override
    public void onData(ByteBuf data) {
      data.release();
    }

    @Override
    public void onReset() {
      transport.close();
    }
  }

  private final class StdinListener extends OutputStreamListener {
    @Override
    public void onData(ByteBuf data) {
      if (ended) {
        data.release();
      } else {
        pendingStdinBytes += data.readableBytes();
        pendingStdin.add(data);
        forwardPendingStdin();
      }
    }

    @Override
    public void onEof() {
      stdinEofPending = true;
      forwardPendingStdin();
    }
  }
}
