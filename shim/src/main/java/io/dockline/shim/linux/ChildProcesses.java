package io.dockline.shim.linux;

import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemorySegment;
import jnr.constants.platform.Errno;

/**
 * Sets what child processes inherit, and waits for children that {@link ProcessBuilder} did not
 * start. The constants are the same on x86-64 and AArch64.
 */
public final class ChildProcesses {
  private static final int PR_SET_TIMERSLACK = 29;
  private static final int PR_SET_CHILD_SUBREAPER = 36;

  private static final int P_ALL = 0;
  private static final int P_PID = 1;
  private static final int WNOHANG = 1;
  private static final int WEXITED = 4;
  private static final int WNOWAIT = 1 << 24;
  private static final int CLD_EXITED = 1;

  // The size of siginfo_t, and the offsets of its fields.
  private static final int SIGINFO_BYTES = 128;
  private static final int SI_CODE = 8;
  private static final int SI_PID = 16;
  private static final int SI_STATUS = 24;

  private static final ForeignFunction PRCTL =
      new ForeignFunction(
          "prctl",
          FunctionDescriptor.of(JAVA_INT, JAVA_INT, JAVA_LONG),
          Linker.Option.firstVariadicArg(1));
  private static final ForeignFunction UMASK =
      new ForeignFunction("umask", FunctionDescriptor.of(JAVA_INT, JAVA_INT));
  private static final ForeignFunction WAITID =
      new ForeignFunction(
          "waitid", FunctionDescriptor.of(JAVA_INT, JAVA_INT, JAVA_INT, ADDRESS, JAVA_INT));

  private ChildProcesses() {}

  /** Makes this process the parent of its descendants whose own parent exits. */
  public static void becomeSubreaper() throws IOException {
    PRCTL.call("PR_SET_CHILD_SUBREAPER", PR_SET_CHILD_SUBREAPER, 1L);
  }

  /** Sets the timer slack of the calling thread and of its later children. 0 is the default. */
  public static void setTimerSlack(long nanos) throws IOException {
    PRCTL.call("PR_SET_TIMERSLACK", PR_SET_TIMERSLACK, nanos);
  }

  public static void setUmask(int mask) throws IOException {
    UMASK.call(mask, mask);
  }

  /** Blocks until the child {@code pid} exits. Returns its exit code, or 128 plus its signal. */
  public static int waitForExit(int pid) throws IOException {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment info = waitForChild(arena, P_PID, pid, WEXITED);
      int status = info.get(JAVA_INT, SI_STATUS);
      return info.get(JAVA_INT, SI_CODE) == CLD_EXITED ? status : 128 + status;
    }
  }

  /** Reaps {@code pid} if it is a child that has exited. */
  public static void reapIfZombie(int pid) {
    pollChild(P_PID, pid, WEXITED | WNOHANG);
  }

  /** Whether any child has exited and has not been reaped. */
  public static boolean hasZombieChild() {
    return pollChild(P_ALL, 0, WEXITED | WNOHANG | WNOWAIT);
  }

  private static boolean pollChild(int idType, int id, int options) {
    try (Arena arena = Arena.ofConfined()) {
      return waitForChild(arena, idType, id, options).get(JAVA_INT, SI_PID) != 0;
    } catch (ErrnoException _) {
      // ECHILD: there is no such child.
      return false;
    }
  }

  private static MemorySegment waitForChild(Arena arena, int idType, int id, int options)
      throws ErrnoException {
    MemorySegment info = arena.allocate(SIGINFO_BYTES, Long.BYTES);
    while (true) {
      try {
        WAITID.call(id, idType, id, info, options);
        return info;
      } catch (ErrnoException e) {
        if (e.getErrno() != Errno.EINTR) {
          throw e;
        }
      }
    }
  }
}
