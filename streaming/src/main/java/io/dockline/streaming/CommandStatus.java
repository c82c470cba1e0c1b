package io.dockline.streaming;

import com.fasterxml.jackson.databind.node.JsonNodeFactory;
import com.fasterxml.jackson.databind.node.ObjectNode;

/**
 * Formats the message that the error stream carries when a command ends: a Kubernetes {@code
 * Status} in JSON from protocol version 4, and plain text before.
 */
final class CommandStatus {
  private static final int MIN_JSON_VERSION = 4;

  private CommandStatus() {}

  static String formatExit(Protocol protocol, int exitCode) {
    boolean json = protocol.version() >= MIN_JSON_VERSION;
    if (exitCode == 0) {
      return json ? createStatus("Success").toString() : "";
    }
    String message = "command terminated with non-zero exit code " + exitCode;
    if (!json) {
      return message;
    }
    ObjectNode status = createFailure(message, "NonZeroExitCode");
    status
        .putObject("details")
        .putArray("causes")
        .addObject()
        .put("reason", "ExitCode")
        .put("message", Integer.toString(exitCode));
    return status.toString();
  }

  static String formatError(Protocol protocol, String message) {
    return protocol.version() >= MIN_JSON_VERSION
        ? createFailure(message, "InternalError").put("code", 500).toString()
        : message;
  }

  private static ObjectNode createFailure(String message, String reason) {
    return createStatus("Failure").put("message", message).put("reason", reason);
  }

  private static ObjectNode createStatus(String result) {
    ObjectNode status = JsonNodeFactory.instance.objectNode();
    status.putObject("metadata");
    return status.put("status", result);
  }
}
