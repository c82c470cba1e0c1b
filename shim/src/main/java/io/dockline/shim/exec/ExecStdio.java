package io.dockline.shim.exec;

import io.dockline.shim.linux.Descriptors;
import io.netty.channel.unix.DomainSocketAddress;
import io.netty.channel.unix.FileDescriptor;
import io.netty.channel.unix.Socket;
import java.io.File;
import java.io.IOException;
import java.lang.ProcessBuilder.Redirect;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Sets up the standard streams of an exec: pipes that the command inherits through the runtime, or
 * a socket on which the runtime sends the master of the command's TTY. Not thread-safe.
 */
final class ExecStdio implements AutoCloseable {
  private static final File DEV_NULL = new File("/dev/null");

  /** Netty's accept writes the peer's address into an array of this size. */
  private static final int PEER_ADDRESS_BYTES = 128;

  /**
   * The server's non-blocking descriptors. For a TTY, {@code stdin} and {@code stdout} are both its
   * master, and {@code stderr} is null.
   */
  record Endpoints(
      @Nullable FileDescriptor stdin, FileDescriptor stdout, @Nullable FileDescriptor stderr) {}

  private final List<FileDescriptor> owned = new ArrayList<>();
  private @Nullable Endpoints pipes;
  private @Nullable Socket consoleSocket;

  /** Redirects the streams of {@code runtime} to new pipes, which {@code owner} owns. */
  void createPipes(ProcessBuilder runtime, boolean hasStdin, ExecTarget.RootIds owner)
      throws IOException {
    FileDescriptor[] stdin = hasStdin ? createPipe(owner) : null;
    FileDescriptor[] stdout = createPipe(owner);
    FileDescriptor[] stderr = createPipe(owner);
    // ProcessBuilder opens each pipe again, so the command's descriptors are blocking.
    runtime
        .redirectInput(stdin == null ? DEV_NULL : Descriptors.getPath(stdin[0]).toFile())
        .redirectOutput(Descriptors.getPath(stdout[1]).toFile())
        .redirectError(Descriptors.getPath(stderr[1]).toFile());
    pipes = new Endpoints(stdin == null ? null : stdin[1], stdout[0], stderr[0]);
  }

  /** Listens on the socket at {@code path}, and returns a short alias of that path. */
  Path createConsoleSocket(ProcessBuilder runtime, Path path) throws IOException {
    runtime
        .redirectInput(DEV_NULL)
        .redirectOutput(Redirect.DISCARD)
        .redirectError(Redirect.DISCARD);
    // A path in a bundle exceeds the 108 bytes of a socket address.
    FileDescriptor directory = own(Descriptors.openDirectory(path.resolveSibling(".")));
    Path alias = Descriptors.getPath(directory).resolve(path.getFileName());
    Socket socket = own(Socket.newSocketDomain());
    socket.bind(new DomainSocketAddress(alias.toString()));
    socket.listen(1);
    consoleSocket = socket;
    return alias;
  }

  /** Passes the endpoints to the caller, who must close them. The runtime must have exited. */
  Endpoints takeEndpoints() throws IOException {
    if (pipes == null) {
      FileDescriptor master = receiveTerminal();
      return new Endpoints(master, master, null);
    }
    owned.remove(pipes.stdin());
    owned.remove(pipes.stdout());
    owned.remove(pipes.stderr());
    return pipes;
  }

  /** Closes every descriptor that {@link #takeEndpoints} has not returned. */
  @Override
  public void close() {
    owned.forEach(Descriptors::close);
  }

  private FileDescriptor receiveTerminal() throws IOException {
    int connection =
        consoleSocket == null ? -1 : consoleSocket.accept(new byte[PEER_ADDRESS_BYTES]);
    int master = connection < 0 ? -1 : own(new Socket(connection)).recvFd();
    if (master <= 0) {
      throw new IOException("the OCI runtime sent no TTY on its --console-socket");
    }
    return new FileDescriptor(master);
  }

  /**
   * Returns the read end and the write end. To open {@code /dev/stdout}, the command must own the
   * pipe, and the runtime can change an owner only if the container's user namespace maps it.
   */
  private FileDescriptor[] createPipe(ExecTarget.RootIds owner) throws IOException {
    FileDescriptor[] pipe = FileDescriptor.pipe();
    owned.addAll(List.of(pipe));
    if (owner.uid() != 0) {
      Files.setAttribute(Descriptors.getPath(pipe[0]), "unix:uid", owner.uid());
      Files.setAttribute(Descriptors.getPath(pipe[0]), "unix:gid", owner.gid());
    }
    return pipe;
  }

  private <T extends FileDescriptor> T own(T descriptor) {
    owned.add(descriptor);
    return descriptor;
  }
}
