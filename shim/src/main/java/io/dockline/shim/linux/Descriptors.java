package io.dockline.shim.linux;

import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;
import static java.lang.foreign.ValueLayout.JAVA_SHORT;

import io.netty.channel.unix.FileDescriptor;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.nio.file.Path;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Operations on file descriptors. The constants are the same on x86-64 and AArch64. */
public final class Descriptors {
  private static final Logger LOG = LoggerFactory.getLogger(Descriptors.class);
  private static final Path OWN_DIRECTORY =
      Processes.getProcDirectory((int) ProcessHandle.current().pid()).resolve("fd");

  private static final int MFD_CLOEXEC = 1;
  private static final int F_SETPIPE_SZ = 1031;
  private static final long TIOCSWINSZ = 0x5414;

  private static final ForeignFunction MEMFD_CREATE =
      new ForeignFunction("memfd_create", FunctionDescriptor.of(JAVA_INT, ADDRESS, JAVA_INT));
  private static final ForeignFunction FCNTL =
      new ForeignFunction(
          "fcntl",
          FunctionDescriptor.of(JAVA_INT, JAVA_INT, JAVA_INT, JAVA_INT),
          Linker.Option.firstVariadicArg(2));
  private static final ForeignFunction IOCTL =
      new ForeignFunction(
          "ioctl",
          FunctionDescriptor.of(JAVA_INT, JAVA_INT, JAVA_LONG, ADDRESS),
          Linker.Option.firstVariadicArg(2));

  private Descriptors() {}

  /** Returns a path at which any process of root can open the file of {@code descriptor}. */
  public static Path getPath(FileDescriptor descriptor) {
    return OWN_DIRECTORY.resolve(Integer.toString(descriptor.intValue()));
  }

  /** Creates an empty file that is in no directory, and that ends with its last descriptor. */
  public static FileDescriptor createMemoryFile(String name) throws IOException {
    try (Arena arena = Arena.ofConfined()) {
      return new FileDescriptor(MEMFD_CREATE.call(name, arena.allocateFrom(name), MFD_CLOEXEC));
    }
  }

  public static FileDescriptor openDirectory(Path directory) throws IOException {
    return new FileDescriptor(Posix.openReadOnly(directory));
  }

  /** Sets the capacity of {@code pipe}, unless {@link #close} has been called. */
  public static void setPipeCapacity(FileDescriptor pipe, int bytes) throws IOException {
    synchronized (pipe) {
      if (pipe.isOpen()) {
        FCNTL.call("F_SETPIPE_SZ", pipe.intValue(), F_SETPIPE_SZ, bytes);
      }
    }
  }

  /** Sets the size of {@code terminal}, unless {@link #close} has been called. */
  public static void setTerminalSize(FileDescriptor terminal, int width, int height)
      throws IOException {
    synchronized (terminal) {
      try (Arena arena = Arena.ofConfined()) {
        if (terminal.isOpen()) {
          // struct winsize has the rows, the columns, and two sizes in pixels.
          short[] size = {(short) height, (short) width, 0, 0};
          IOCTL.call(
              "TIOCSWINSZ", terminal.intValue(), TIOCSWINSZ, arena.allocateFrom(JAVA_SHORT, size));
        }
      }
    }
  }

  /** Idempotent. Its lock keeps the setters from using a number that another file has taken. */
  public static void close(FileDescriptor descriptor) {
    synchronized (descriptor) {
      try {
        descriptor.close();
      } catch (IOException e) {
        LOG.debug("close descriptor {}: {}", descriptor.intValue(), e.getMessage());
      }
    }
  }
}
