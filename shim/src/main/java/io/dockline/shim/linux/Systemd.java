package io.dockline.shim.linux;

import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.nio.charset.StandardCharsets.US_ASCII;

import java.io.IOException;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.invoke.MethodHandle;
import jnr.unixsocket.UnixDatagramChannel;
import jnr.unixsocket.UnixSocketAddress;

/** systemd's socket activation (sd_listen_fds) and state notification (sd_notify) protocols. */
public final class Systemd {
  private static final int SD_LISTEN_FDS_START = 3;
  private static final int F_SETFL = 4;
  private static final int O_NONBLOCK = 0x800;

  private Systemd() {}

  /** Returns the descriptor of the inherited listening socket, in non-blocking mode. */
  public static int getActivationSocket() throws IOException {
    String ownPid = Long.toString(ProcessHandle.current().pid());
    String listenPid = System.getenv().getOrDefault("LISTEN_PID", "unset");
    String listenFds = System.getenv().getOrDefault("LISTEN_FDS", "unset");
    if (!listenPid.equals(ownPid) || !listenFds.equals("1")) {
      throw new IOException(
          "LISTEN_FDS is %s and LISTEN_PID is %s, expected 1 and %s; start dockline.socket"
              .formatted(listenFds, listenPid, ownPid));
    }
    setNonBlocking(SD_LISTEN_FDS_START);
    return SD_LISTEN_FDS_START;
  }

  /**
   * Sets {@code O_NONBLOCK} on {@code descriptor}. Public for the AOT training run. It precedes the
   * first gRPC response, so it avoids the setup cost of {@link Posix} and {@link
   * ForeignFunction#call}.
   */
  public static void setNonBlocking(int descriptor) throws IOException {
    MethodHandle fcntl =
        ForeignFunction.link(
            "fcntl",
            FunctionDescriptor.of(JAVA_INT, JAVA_INT, JAVA_INT, JAVA_INT),
            Linker.Option.firstVariadicArg(2));
    int result;
    try {
      result = (int) fcntl.invokeExact(descriptor, F_SETFL, O_NONBLOCK);
    } catch (Throwable e) {
      throw ForeignFunction.rethrowUnchecked(e);
    }
    if (result < 0) {
      throw new IOException("fcntl F_SETFL failed on descriptor " + descriptor);
    }
  }

  /**
   * Sends {@code state}, such as {@code READY=1}, if {@code NOTIFY_SOCKET} is set. The first
   * notification loads jnr's native library.
   */
  public static void sendNotification(String state) throws IOException {
    String address = System.getenv("NOTIFY_SOCKET");
    if (address == null) {
      return;
    }
    try (UnixDatagramChannel channel = UnixDatagramChannel.open()) {
      // A full receive queue must fail the call, not block the server's shutdown.
      channel.configureBlocking(false);
      // A leading "@" denotes the abstract namespace.
      channel.send(US_ASCII.encode(state), new UnixSocketAddress(address.replaceFirst("^@", "\0")));
    }
  }
}
