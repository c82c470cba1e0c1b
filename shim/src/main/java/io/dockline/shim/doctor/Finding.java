package io.dockline.shim.doctor;

import io.dockline.shim.util.Text;
import java.util.Locale;

/** One result of a check. {@code fix} is empty unless the status is a warning or a problem. */
record Finding(Status status, String message, String fix) {
  /** The lower-case names are values in the JSON output. */
  enum Status {
    OK,
    /** The check has a missing prerequisite, which another finding reports. */
    SKIPPED,
    WARNING,
    PROBLEM;

    String getLabel() {
      return name().toLowerCase(Locale.ROOT);
    }
  }

  Finding {
    message = Text.toSingleLine(message);
    fix = Text.toSingleLine(fix);
  }

  static Finding ok(String message) {
    return new Finding(Status.OK, message, "");
  }

  static Finding skipped(String reason) {
    return new Finding(Status.SKIPPED, reason, "");
  }

  static Finding warning(String message, String fix) {
    return new Finding(Status.WARNING, message, fix);
  }

  static Finding problem(String message, String fix) {
    return new Finding(Status.PROBLEM, message, fix);
  }
}
