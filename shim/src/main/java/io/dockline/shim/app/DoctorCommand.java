package io.dockline.shim.app;

import io.dockline.shim.config.Options;
import io.dockline.shim.doctor.Doctor;
import io.dockline.shim.doctor.Report;
import java.util.concurrent.Callable;
import org.slf4j.event.Level;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Model.OptionSpec;

/** The flags and the output of {@code dockline doctor}. */
final class DoctorCommand implements Callable<Integer> {
  /** The names are the values of {@code --output}. */
  private enum Format {
    TEXT,
    JSON
  }

  private final Options options = new Options();
  private final OptionSpec podOption =
      OptionSpec.builder("--pod")
          .type(boolean.class)
          .initialValue(false)
          .description("Also runs one temporary pod from creation to removal, and times each step.")
          .build();
  private final OptionSpec outputOption =
      OptionSpec.builder("-o", "--output")
          .type(Format.class)
          .paramLabel("FORMAT")
          .defaultValue("text")
          .description("text or json.", "  Default: text")
          .build();

  CommandSpec createSpec() {
    CommandSpec command = CommandSpec.wrapWithoutInspection(this).name("dockline doctor");
    command.parser().caseInsensitiveEnumValuesAllowed(true);
    command
        .usageMessage()
        .description(
            "Checks this node, and prints each problem with its fix. Exits with 1 if it finds one.",
            "The server's flags default to the values that the running server has.");
    command.addOption(podOption).addOption(outputOption);
    options.addTo(command);
    return command;
  }

  @Override
  public Integer call() {
    Logging.configure(Level.ERROR);
    Main.requireRoot("doctor");
    Report report = Doctor.runChecks(options, podOption.<Boolean>getValue());
    System.out.println(
        outputOption.<Format>getValue() == Format.JSON ? report.toJson() : report.toText());
    return report.countProblems() == 0 ? 0 : 1;
  }
}
