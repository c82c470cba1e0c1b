package io.dockline.streaming;

import io.netty.buffer.ByteBuf;
import io.netty.channel.EventLoop;
import org.jspecify.annotations.Nullable;

/**
 * A process to run or to attach to. All calls, in both directions, are made on the session's event
 * loop and must not block.
 */
@FunctionalInterface
public interface Command {
  /**
   * Starts to connect the process to {@code client}, which must not be called before this returns.
   *
   * @param initialSize the size of the TTY, or null if the client has not sent one
   */
  Handle start(EventLoop eventLoop, Client client, @Nullable TerminalSize initialSize);

  /** The session's handle on the process. */
  interface Handle {
    /** Queues {@code data}, which is not empty. Called only while stdin is writable. */
    void writeStdin(ByteBuf data);

    void flushStdin();

    void closeStdin();

    void resizeTerminal(TerminalSize initialSize);

    /** Reports whether the client can take more output. The initial state is true. */
    void setOutputWritable(boolean writable);

    /** The connection closed before the session ended. No call follows this one. */
    void onClientDisconnected();
  }

  /** The process's handle on the client. Calls after the session has ended are ignored. */
  interface Client {
    void writeStdout(ByteBuf data);

    void writeStderr(ByteBuf data);

    void flushOutput();

    /** Reports whether the process can take more input. The initial state is false. */
    void setStdinWritable(boolean writable);

    /** Ends the session, after all output that was written so far. */
    void finishWithExitCode(int exitCode);

    /** Ends the session with an error instead of an exit code. */
    void finishWithError(String message);

    /**
     * As {@link #finishWithError}, for a client that has stopped reading: logs {@code message}, and
     * closes the connection if the client does not read the error within a timeout.
     */
    void disconnectWithError(String message);
  }
}
