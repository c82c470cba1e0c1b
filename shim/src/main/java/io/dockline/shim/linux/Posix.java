package io.dockline.shim.linux;

import java.io.IOException;
import java.nio.file.Path;
import jnr.constants.platform.OpenFlags;
import jnr.posix.POSIX;
import jnr.posix.POSIXFactory;

/**
 * The libc functions that jnr-posix binds. Initializing this class loads jnr's native library, so
 * nothing on the path to the first gRPC response or to a running pod may use it.
 */
final class Posix {
  private static final POSIX LIBC = POSIXFactory.getNativePOSIX();

  private Posix() {}

  /** Returns whether {@code signal} was sent. */
  static boolean kill(int pid, int signal) {
    return LIBC.kill(pid, signal) == 0;
  }

  /** Returns a file descriptor, which the caller must {@link #close}. */
  static int openReadOnly(Path path) throws IOException {
    int flags = OpenFlags.O_RDONLY.intValue() | OpenFlags.O_CLOEXEC.intValue();
    int descriptor = LIBC.open(path.toString(), flags, 0);
    if (descriptor < 0) {
      throw new ErrnoException("open " + path, LIBC.errno());
    }
    return descriptor;
  }

  static void close(int descriptor) {
    LIBC.close(descriptor);
  }
}
