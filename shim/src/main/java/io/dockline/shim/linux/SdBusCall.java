package io.dockline.shim.linux;

import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemoryLayout;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.SymbolLookup;
import java.lang.invoke.MethodHandle;
import java.util.Arrays;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import jnr.constants.platform.Errno;

/** One D-Bus method call on a connection of its own, through sd-bus(3). Not thread-safe. */
@SuppressWarnings("restricted")
final class SdBusCall implements AutoCloseable {
  private static final String LIBRARY = "libsystemd.so.0";
  private static final long TIMEOUT_MICROS = 25_000_000;

  /** {@code sd_bus_error} has a name, a message and a flag. */
  private static final MemoryLayout ERROR_LAYOUT = MemoryLayout.sequenceLayout(3, ADDRESS);

  private static final Map<String, MethodHandle> HANDLES = new ConcurrentHashMap<>();

  private final Arena arena = Arena.ofConfined();
  private final MemorySegment error = arena.allocate(ERROR_LAYOUT);
  private final MemorySegment output = arena.allocate(ADDRESS);
  private MemorySegment bus = MemorySegment.NULL;
  private MemorySegment request = MemorySegment.NULL;
  private MemorySegment reply = MemorySegment.NULL;
  private String description = "";

  /** Connects to the peer at {@code address}, and starts the request. */
  void begin(String address, String service, String path, String interfaceName, String method)
      throws IOException {
    description = method + " at " + address;
    try {
      call("sd_bus_new", output);
    } catch (IllegalArgumentException e) {
      throw new IOException("load " + LIBRARY + ": " + e.getMessage(), e);
    }
    bus = output.get(ADDRESS, 0);
    call("sd_bus_set_address", bus, arena.allocateFrom(address));
    call("sd_bus_start", bus);
    call(
        "sd_bus_message_new_method_call",
        bus,
        output,
        arena.allocateFrom(service),
        arena.allocateFrom(path),
        arena.allocateFrom(interfaceName),
        arena.allocateFrom(method));
    request = output.get(ADDRESS, 0);
  }

  void appendString(String value) throws IOException {
    appendBasic('s', arena.allocateFrom(value));
  }

  void appendBoolean(boolean value) throws IOException {
    appendBasic('b', arena.allocateFrom(JAVA_INT, value ? 1 : 0));
  }

  void appendUint64(long value) throws IOException {
    appendBasic('t', arena.allocateFrom(JAVA_LONG, value));
  }

  void appendBytes(byte[] bytes) throws IOException {
    MemorySegment content = arena.allocateFrom(JAVA_BYTE, bytes);
    call("sd_bus_message_append_array", request, (byte) 'y', content, (long) bytes.length);
  }

  void openContainer(char type, String signature) throws IOException {
    call("sd_bus_message_open_container", request, (byte) type, arena.allocateFrom(signature));
  }

  void closeContainer() throws IOException {
    call("sd_bus_message_close_container", request);
  }

  /** Sends the request and waits for the reply. */
  void send() throws IOException {
    call("sd_bus_call", bus, request, TIMEOUT_MICROS, error, output);
    reply = output.get(ADDRESS, 0);
  }

  String readStringVariant() throws IOException {
    call("sd_bus_message_enter_container", reply, (byte) 'v', arena.allocateFrom("s"));
    call("sd_bus_message_read_basic", reply, (byte) 's', output);
    return readString(output.get(ADDRESS, 0));
  }

  @Override
  public void close() {
    try (arena) {
      if (!bus.equals(MemorySegment.NULL)) {
        release("sd_bus_message_unref", reply);
        release("sd_bus_message_unref", request);
        release("sd_bus_error_free", error);
        // A queued message holds a reference to the connection until that is closed.
        release("sd_bus_close", bus);
        release("sd_bus_unref", bus);
      }
    }
  }

  private void appendBasic(char type, MemorySegment value) throws IOException {
    call("sd_bus_message_append_basic", request, (byte) type, value);
  }

  /** Calls a function that returns a negative {@code errno} on failure. */
  private void call(String function, Object... arguments) throws IOException {
    int result;
    try {
      result = (int) getHandle(function, true, arguments).invokeWithArguments(arguments);
    } catch (Throwable e) {
      throw ForeignFunction.rethrowUnchecked(e);
    }
    if (result < 0) {
      MemorySegment message = error.getAtIndex(ADDRESS, 1);
      throw new IOException(
          description
              + ": "
              + (message.equals(MemorySegment.NULL)
                  ? Errno.valueOf(-result).description()
                  : readString(message)));
    }
  }

  private static void release(String function, MemorySegment pointer) {
    try {
      getHandle(function, false, pointer).invoke(pointer);
    } catch (Throwable e) {
      throw ForeignFunction.rethrowUnchecked(e);
    }
  }

  /** Links {@code function} on first use, with the parameter types of {@code arguments}. */
  private static MethodHandle getHandle(String function, boolean returnsInt, Object... arguments) {
    return HANDLES.computeIfAbsent(
        function,
        _ -> {
          MemoryLayout[] parameters =
              Arrays.stream(arguments).map(SdBusCall::getLayout).toArray(MemoryLayout[]::new);
          return Linker.nativeLinker()
              .downcallHandle(
                  SymbolLookup.libraryLookup(LIBRARY, Arena.global()).findOrThrow(function),
                  returnsInt
                      ? FunctionDescriptor.of(JAVA_INT, parameters)
                      : FunctionDescriptor.ofVoid(parameters));
        });
  }

  private static MemoryLayout getLayout(Object argument) {
    return switch (argument) {
      case Byte _ -> JAVA_BYTE;
      case Long _ -> JAVA_LONG;
      default -> ADDRESS;
    };
  }

  private static String readString(MemorySegment pointer) {
    return pointer.reinterpret(Integer.MAX_VALUE).getString(0);
  }
}
