package io.dockline.streaming;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.awaitility.Awaitility.await;

import io.netty.buffer.ByteBuf;
import io.netty.buffer.Unpooled;
import io.netty.channel.EventLoop;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.function.Consumer;

/** A command that copies stdin to stdout, and at EOF writes "bye" to stderr and exits. */
final class EchoCommand implements Command, Command.Handle {
  final List<TerminalSize> sizes = new CopyOnWriteArrayList<>();
  volatile boolean started;
  volatile boolean ended;
  volatile TerminalSize initialSize;
  private final int exitCode;
  private EventLoop eventLoop;
  private Client client;

  EchoCommand(int exitCode) {
    this.exitCode = exitCode;
  }

  @Override
  public Handle start(EventLoop eventLoop, Client client, TerminalSize size) {
    this.eventLoop = eventLoop;
    this.client = client;
    initialSize = size;
    eventLoop.execute(() -> client.setStdinWritable(true));
    started = true;
    return this;
  }

  /** Waits for {@link #start}, and then passes the client to {@code action} on the event loop. */
  void runOnEventLoop(Consumer<Client> action) {
    await().until(() -> started);
    eventLoop.execute(() -> action.accept(client));
  }

  @Override
  public void writeStdin(ByteBuf data) {
    client.writeStdout(data);
  }

  @Override
  public void flushStdin() {
    client.flushOutput();
  }

  @Override
  public void closeStdin() {
    ended = true;
    client.writeStderr(Unpooled.wrappedBuffer("bye".getBytes(UTF_8)));
    client.finishWithExitCode(exitCode);
  }

  @Override
  public void resizeTerminal(TerminalSize size) {
    sizes.add(size);
  }

  @Override
  public void setOutputWritable(boolean writable) {
    client.setStdinWritable(writable);
  }

  @Override
  public void onClientDisconnected() {
    ended = true;
  }
}
