package io.dockline.shim.oci;

import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;

/**
 * A container's OCI runtime, with the global flags and the environment that its shim uses. It is
 * not a record, whose {@code toString} would have environment values. Immutable.
 */
public final class RuntimeInvocation {
  private final List<String> command;
  private final Map<String, String> environment;

  RuntimeInvocation(List<String> command, Map<String, String> environment) {
    this.command = List.copyOf(command);
    this.environment = Map.copyOf(environment);
  }

  /**
   * Returns a call of the runtime.
   *
   * @param log a file in the container's bundle, to which the runtime appends errors as JSON lines
   * @param arguments the verb and its arguments, such as {@code exec}
   */
  public ProcessBuilder prepareCall(Path log, List<String> arguments) {
    List<String> call = new ArrayList<>(command);
    call.addAll(List.of("--log", log.toString(), "--log-format", "json"));
    call.addAll(arguments);
    ProcessBuilder builder = new ProcessBuilder(call).directory(log.getRoot().toFile());
    builder.environment().clear();
    builder.environment().putAll(environment);
    return builder;
  }
}
