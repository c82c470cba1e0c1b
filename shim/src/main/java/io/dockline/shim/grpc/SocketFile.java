package io.dockline.shim.grpc;

import io.netty.channel.epoll.Epoll;
import io.netty.channel.unix.DomainSocketAddress;
import io.netty.channel.unix.Socket;
import java.io.IOException;
import java.net.ConnectException;
import java.net.UnixDomainSocketAddress;
import java.nio.channels.SocketChannel;
import java.nio.file.Files;
import java.nio.file.LinkOption;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFilePermissions;
import java.util.Objects;

/** Creates the listening socket, which only root can open from the moment that it is bound. */
public final class SocketFile {
  private static final int BACKLOG = 1024;
  private static final int FILE_TYPE = 0xf000;
  private static final int SOCKET_TYPE = 0xc000;

  private SocketFile() {}

  /** Returns the descriptor. A stale socket is replaced; a live one or another file is not. */
  public static int listen(Path path) throws IOException {
    if (Files.exists(path, LinkOption.NOFOLLOW_LINKS)) {
      removeStale(path);
    } else {
      Files.createDirectories(Objects.requireNonNull(path.getParent()));
    }
    Epoll.ensureAvailability();
    Socket socket = Socket.newSocketDomain();
    // The file takes the mode that the socket has when it is bound.
    Files.setPosixFilePermissions(
        Path.of("/proc/self/fd/" + socket.intValue()),
        PosixFilePermissions.fromString("rw-------"));
    socket.bind(new DomainSocketAddress(path.toString()));
    socket.listen(BACKLOG);
    return socket.intValue();
  }

  private static void removeStale(Path path) throws IOException {
    int mode = (Integer) Files.getAttribute(path, "unix:mode", LinkOption.NOFOLLOW_LINKS);
    if ((mode & FILE_TYPE) != SOCKET_TYPE) {
      throw new IOException("it exists and is not a socket");
    }
    try (SocketChannel _ = SocketChannel.open(UnixDomainSocketAddress.of(path))) {
      throw new IOException("another server is listening on it");
    } catch (ConnectException _) {
      Files.delete(path);
    }
  }
}
