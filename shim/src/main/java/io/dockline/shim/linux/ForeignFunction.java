package io.dockline.shim.linux;

import com.google.common.base.Suppliers;
import com.google.common.base.Throwables;
import com.google.common.collect.Lists;
import com.google.common.collect.ObjectArrays;
import com.google.errorprone.annotations.CanIgnoreReturnValue;
import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemoryLayout;
import java.lang.foreign.MemoryLayout.PathElement;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.lang.invoke.MethodHandle;
import java.util.function.Supplier;

/**
 * A libc function that returns a negative {@code int} and sets {@code errno} on failure, bound with
 * the JDK's foreign-function API. It is linked on first use, because the JVM generates code for
 * each distinct signature. Thread-safe.
 */
final class ForeignFunction {
  private static final MemoryLayout CALL_STATE = Linker.Option.captureStateLayout();
  private static final long ERRNO_OFFSET = CALL_STATE.byteOffset(PathElement.groupElement("errno"));

  private final String name;
  private final Supplier<MethodHandle> handle;

  ForeignFunction(String name, FunctionDescriptor signature, Linker.Option... options) {
    this.name = name;
    Linker.Option captureErrno = Linker.Option.captureCallState("errno");
    handle =
        Suppliers.memoize(() -> link(name, signature, ObjectArrays.concat(captureErrno, options)));
  }

  /** Returns a handle of any libc function, for callers that need {@code invokeExact}'s speed. */
  @SuppressWarnings("restricted")
  static MethodHandle link(String name, FunctionDescriptor signature, Linker.Option... options) {
    Linker linker = Linker.nativeLinker();
    return linker.downcallHandle(linker.defaultLookup().findOrThrow(name), signature, options);
  }

  /** Converts what a downcall handle threw, which is never a checked exception. */
  static RuntimeException rethrowUnchecked(Throwable failure) {
    Throwables.throwIfUnchecked(failure);
    return new IllegalStateException(failure);
  }

  /** Calls the function with {@code arguments}. {@code subject} is used in the error message. */
  @CanIgnoreReturnValue
  int call(Object subject, Object... arguments) throws ErrnoException {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment callState = arena.allocate(CALL_STATE);
      int result = invoke(callState, arguments);
      if (result < 0) {
        throw new ErrnoException(
            name + " " + subject, callState.get(ValueLayout.JAVA_INT, ERRNO_OFFSET));
      }
      return result;
    }
  }

  /** Calls the function with invalid {@code arguments}, only so that the JVM generates its code. */
  void warmUp(Object... arguments) {
    try (Arena arena = Arena.ofConfined()) {
      int _ = invoke(arena.allocate(CALL_STATE), arguments);
    }
  }

  private int invoke(MemorySegment callState, Object[] arguments) {
    try {
      return (int) handle.get().invokeWithArguments(Lists.asList(callState, arguments));
    } catch (Throwable e) {
      throw rethrowUnchecked(e);
    }
  }
}
