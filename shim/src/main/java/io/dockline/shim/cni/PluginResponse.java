package io.dockline.shim.cni;

import static io.dockline.shim.util.JsonFields.getIgnoringCase;

import com.fasterxml.jackson.databind.JsonNode;
import io.dockline.shim.util.CriException;
import io.dockline.shim.util.CriException.Code;
import io.dockline.shim.util.Text;
import java.util.Optional;

/**
 * The outcome of a plugin process that has exited.
 *
 * @param action the command and the plugin, as the prefix of error messages
 * @param output the JSON on standard output, or a missing node
 * @param rawOutput standard error and standard output as text
 */
record PluginResponse(String action, int exitCode, JsonNode output, String rawOutput) {
  private static final int MAX_MESSAGE_LENGTH = 2048;

  void throwIfFailed() {
    if (exitCode != 0) {
      String message = getErrorMessage();
      throw createException(
          message.isEmpty() ? "exit code " + exitCode + " " + rawOutput : message);
    }
  }

  /** Returns the result of a successful ADD. Like libcni, treats {@code null} as an empty one. */
  JsonNode getAddResultOrThrow() {
    throwIfFailed();
    if (output.isNull()) {
      return CniJson.createObject();
    }
    if (!output.isObject()) {
      throw createException("standard output is not a JSON result");
    }
    Optional<String> invalidAddress = CniResults.findInvalidAddress(output);
    if (invalidAddress.isPresent()) {
      throw createException(
          "the result's address " + Text.quote(invalidAddress.get()) + " is not in CIDR notation");
    }
    return output;
  }

  /** Returns {@code code} of the CNI error object, or 0 if there is none. */
  int getErrorCode() {
    return getIgnoringCase(output, "code").asInt();
  }

  /** Returns {@code msg} and {@code details} of the CNI error object, or an empty string. */
  String getErrorMessage() {
    String details = getIgnoringCase(output, "details").asText("");
    return getIgnoringCase(output, "msg").asText("") + (details.isEmpty() ? "" : "; " + details);
  }

  CriException createException(String cause) {
    String truncated = cause.substring(0, Math.min(cause.length(), MAX_MESSAGE_LENGTH));
    return new CriException(Code.INTERNAL, action + ": " + Text.toSingleLine(truncated));
  }
}
