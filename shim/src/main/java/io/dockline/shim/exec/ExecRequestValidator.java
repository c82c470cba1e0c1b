package io.dockline.shim.exec;

import io.dockline.shim.util.CriException;
import io.dockline.streaming.Stdio;
import java.util.List;

/** Validation that the ExecSync, Exec, Attach and PortForward requests share. */
final class ExecRequestValidator {
  private ExecRequestValidator() {}

  static void validateId(String field, String id) {
    if (id.isEmpty()) {
      throw CriException.invalidArgument(field, "is required");
    }
  }

  static void validateCommand(List<String> command) {
    if (command.isEmpty() || command.getFirst().isEmpty()) {
      throw CriException.invalidArgument("cmd", "must name a program");
    }
    if (command.stream().anyMatch(argument -> argument.indexOf(0) >= 0)) {
      throw CriException.invalidArgument("cmd", "must not contain a NUL character");
    }
  }

  static void validateStdio(Stdio stdio) {
    if (!stdio.stdin() && !stdio.stdout() && !stdio.stderr()) {
      throw CriException.invalidArgument("stdin, stdout, stderr", "at least one must be set");
    }
    if (stdio.tty() && stdio.stderr()) {
      throw CriException.invalidArgument(
          "stderr", "cannot be set with tty: a TTY has one output stream");
    }
  }
}
