package io.dockline.shim.exec;

import io.dockline.shim.state.Container;
import io.dockline.shim.util.CriException;
import io.dockline.streaming.Command;
import io.dockline.streaming.Stdio;
import io.dockline.streaming.TerminalSize;
import io.netty.channel.EventLoop;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** The relay of a streaming exec. */
final class ExecRelay extends StreamRelay {
  private final ExecProcess process;
  private final boolean tty;

  private ExecRelay(
      ExecProcess process,
      Container container,
      boolean tty,
      EventLoop eventLoop,
      Command.Client client) {
    // The runtime applies the initial size.
    super(eventLoop, client, "exec in " + container, /* initialSize= */ null);
    this.process = process;
    this.tty = tty;
  }

  static Command createCommand(
      ExecLauncher launcher, Container container, List<String> cmd, Stdio stdio) {
    return (eventLoop, client, size) -> {
      ExecSpec spec = new ExecSpec(cmd, stdio.stdin(), stdio.tty(), size);
      ExecProcess process = launcher.launch(container, spec, /* killable= */ false);
      ExecRelay relay = new ExecRelay(process, container, stdio.tty(), eventLoop, client);
      relay.connectStream(process);
      return relay;
    };
  }

  @Override
  public void onConnected() {
    markReady();
  }

  @Override
  public void onClosed(@Nullable CriException failure) {
    if (failure == null) {
      reportExit(process.getExitCode());
    } else {
      reportFailure(failure);
    }
  }

  /** Never signals the process: the client may still be waiting for its output. */
  @Override
  public void closeStdin() {
    if (tty) {
      sendEofCharacter();
    } else {
      closeStdinPipe();
    }
  }

  /** The stream stays open until the exit, so that a write neither blocks nor raises SIGPIPE. */
  @Override
  public void onClientDisconnected() {
    setOutputWritable(true);
    if (tty) {
      process.hangUp();
    } else {
      closeStdinPipe();
    }
  }

  @Override
  void applyTerminalSize(TerminalSize size) {
    process.resizeTerminal(size);
  }
}
