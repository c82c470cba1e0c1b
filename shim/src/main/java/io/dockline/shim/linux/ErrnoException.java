package io.dockline.shim.linux;

import java.io.IOException;
import jnr.constants.platform.Errno;

/** A libc call that failed and set {@code errno}. */
final class ErrnoException extends IOException {
  private static final long serialVersionUID = 1L;

  private final Errno errno;

  /** {@code call} is the function's name and its subject, such as {@code mount /run/netns}. */
  ErrnoException(String call, int errno) {
    super(call + ": " + Errno.valueOf(errno).description());
    this.errno = Errno.valueOf(errno);
  }

  Errno getErrno() {
    return errno;
  }
}
