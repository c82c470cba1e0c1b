package io.dockline.shim.spec;

import io.dockline.api.v1.Signal;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;

/** Stop signals in CRI's form and in Docker's. */
final class Signals {
  /** Linux's signals 1 to 31, by number. */
  private static final List<String> STANDARD_SIGNALS =
      List.of(
          """
          HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT \
          STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS\
          """
              .split(" "));

  private static final int FIRST_REAL_TIME = 34;
  private static final int LAST_REAL_TIME = 64;

  private Signals() {}

  static String toDocker(Signal signal) {
    return signal.name().replace("PLUS", "+").replace("MINUS", "-");
  }

  /** Parses an image's STOPSIGNAL, a name or a number. Returns SIGTERM if it is empty. */
  static Signal parseStopSignal(String text) {
    String name = text.isEmpty() ? "TERM" : text.toUpperCase(Locale.ROOT);
    if (name.matches("\\d{1,2}")) {
      int number = Integer.parseInt(name);
      if (number >= FIRST_REAL_TIME && number <= LAST_REAL_TIME) {
        return Signal.forNumber(Signal.SIGRTMIN_VALUE + number - FIRST_REAL_TIME);
      }
      name =
          number >= 1 && number <= STANDARD_SIGNALS.size()
              ? STANDARD_SIGNALS.get(number - 1)
              : name;
    }
    String prefixedName = name.startsWith("SIG") ? name : "SIG" + name;
    return Arrays.stream(Signal.values())
        .filter(signal -> toDocker(signal).equals(prefixedName))
        .findFirst()
        .orElse(Signal.RUNTIME_DEFAULT);
  }
}
