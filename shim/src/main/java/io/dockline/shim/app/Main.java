package io.dockline.shim.app;

import com.google.common.collect.ObjectArrays;
import io.dockline.shim.config.Options;
import io.dockline.shim.util.CriException;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Objects;
import java.util.concurrent.Callable;
import picocli.CommandLine;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Model.OptionSpec;

/** The command-line entry point. Without a subcommand it runs the server. */
public final class Main {
  private Main() {}

  public static void main(String[] arguments) {
    System.exit(execute(arguments));
  }

  /** Not picocli subcommands, so that server startup loads none of their classes. */
  private static int execute(String... arguments) {
    if (arguments.length == 0) {
      return createServerCommandLine().execute();
    }
    String[] rest = Arrays.copyOfRange(arguments, 1, arguments.length);
    return switch (arguments[0]) {
      case "doctor" -> createParser(new DoctorCommand().createSpec()).execute(rest);
      case "setup" -> createParser(new SetupCommand().createSpec()).execute(rest);
      case "help" -> execute(ObjectArrays.concat(rest, "--help"));
      case "version" -> execute("--version");
      default -> createServerCommandLine().execute(arguments);
    };
  }

  /** Fails unless the effective user is root. {@code subject} names what requires it. */
  static void requireRoot(String subject) {
    try {
      Object userId = Files.getAttribute(Path.of("/proc/self"), "unix:uid");
      if (!userId.equals(0)) {
        throw new CriException(
            CriException.Code.FAILED_PRECONDITION, subject + " needs root; run it with sudo");
      }
    } catch (IOException e) {
      throw CriException.fromIoException("read the owner of /proc/self", e);
    }
  }

  static CommandLine createServerCommandLine() {
    Options options = new Options();
    Callable<Integer> serve =
        () -> {
          Logging.configure(options.getLogLevel());
          requireRoot("the server");
          return ServerProcess.run(options);
        };
    CommandSpec command = CommandSpec.wrapWithoutInspection(serve).name("dockline");
    command
        .usageMessage()
        .description(
            "Serves the Container Runtime Interface, v1 and v1alpha2, on Docker Engine.",
            "To configure Docker for dockline, run: dockline setup",
            "To check the node for problems, run: dockline doctor");
    options.addTo(command);
    return createParser(command);
  }

  private static CommandLine createParser(CommandSpec command) {
    command.version("dockline " + getVersion() + ", on Java " + Runtime.version());
    command.usageMessage().abbreviateSynopsis(true).sortOptions(false).width(100);
    command.addOption(
        OptionSpec.builder("-h", "--help")
            .usageHelp(true)
            .description("Shows this help message.")
            .build());
    command.addOption(
        OptionSpec.builder("--version", "--buildinfo")
            .versionHelp(true)
            .description("Shows the version.")
            .build());
    return new CommandLine(command)
        .setExpandAtFiles(false)
        .setInterpolateVariables(false)
        .setOverwrittenOptionsAllowed(true)
        .setParameterExceptionHandler(
            (failure, _) ->
                printError(failure.getMessage() + "; see " + command.name() + " --help", 2))
        .setExecutionExceptionHandler(
            (failure, _, _) -> {
              if (failure instanceof CriException criFailure) {
                return printError(criFailure.getMessage(), 1);
              }
              throw failure;
            });
  }

  static String getVersion() {
    return Objects.requireNonNullElse(Main.class.getPackage().getImplementationVersion(), "dev");
  }

  private static int printError(String message, int exitCode) {
    System.err.println("dockline: " + message);
    return exitCode;
  }
}
