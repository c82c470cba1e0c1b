package io.dockline.shim.exec;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.dockline.streaming.TerminalSize;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * The command of an exec, and its translation to an OCI {@code process}.
 *
 * @param terminalSize the initial size of the TTY, or null if it is unknown
 */
record ExecSpec(List<String> cmd, boolean stdin, boolean tty, @Nullable TerminalSize terminalSize) {
  /** Returns a shallow copy of {@code containerProcess} that runs this command. */
  ObjectNode toProcess(ObjectNode containerProcess) {
    ObjectNode process = containerProcess.objectNode().setAll(containerProcess);
    cmd.forEach(process.putArray("args")::add);
    process.put("terminal", tty);
    process.remove("consoleSize");
    if (tty && terminalSize != null) {
      process
          .putObject("consoleSize")
          .put("width", terminalSize.width())
          .put("height", terminalSize.height());
    }
    JsonNode environment = process.path("env");
    if (tty && environment.valueStream().noneMatch(entry -> entry.asText().startsWith("TERM="))) {
      process.putArray("env").addAll(environment.valueStream().toList()).add("TERM=xterm");
    }
    return process;
  }
}
