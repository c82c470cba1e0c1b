package io.dockline.shim.app;

import static java.nio.file.StandardOpenOption.CREATE;
import static java.nio.file.StandardOpenOption.WRITE;

import io.dockline.shim.config.FlagParsers;
import io.dockline.shim.docker.DockerClient;
import io.dockline.shim.setup.DockerSetup;
import io.dockline.shim.setup.DockerdProcess;
import io.dockline.shim.util.CriException;
import io.dockline.shim.util.Telemetry;
import java.io.IOException;
import java.nio.channels.FileChannel;
import java.nio.channels.FileLock;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFilePermissions;
import java.time.Duration;
import java.util.Set;
import java.util.concurrent.Callable;
import org.slf4j.event.Level;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Model.OptionSpec;

/** The flags and the output of {@code dockline setup}. */
final class SetupCommand implements Callable<Integer> {
  private static final Duration DOCKER_TIMEOUT = Duration.ofSeconds(60);

  /** Serializes concurrent runs, each of which reads, edits and writes the config file. */
  private static final Path LOCK_FILE = Path.of("/run/dockline-setup.lock");

  private final OptionSpec dryRunOption =
      OptionSpec.builder("--dry-run")
          .type(boolean.class)
          .initialValue(false)
          .description("Prints the changes, and makes none.")
          .build();
  private final OptionSpec undoOption =
      OptionSpec.builder("--undo")
          .type(boolean.class)
          .initialValue(false)
          .description("Reverts what setup changed. Rejected while containers use the runtime.")
          .build();
  private final OptionSpec configFileOption =
      OptionSpec.builder("--docker-config-file")
          .type(Path.class)
          .converters(Path::of)
          .paramLabel("FILE")
          .defaultValue(DockerdProcess.DEFAULT_CONFIG_FILE.toString())
          .description("dockerd's config file.", "  Default: " + DockerdProcess.DEFAULT_CONFIG_FILE)
          .build();
  private final OptionSpec endpointOption =
      OptionSpec.builder("--docker-endpoint")
          .type(Path.class)
          .converters(FlagParsers::parseSocketPath)
          .paramLabel("ENDPOINT")
          .defaultValue("unix:///run/docker.sock")
          .description("Docker's socket.", "  Default: unix:///run/docker.sock")
          .build();

  CommandSpec createSpec() {
    CommandSpec command = CommandSpec.wrapWithoutInspection(this).name("dockline setup");
    command
        .usageMessage()
        .description(
            "Registers dockline's OCI runtime with Docker, so that pods need no pause container,",
            "turns on live restore, and reloads dockerd. No container restarts.");
    return command
        .addOption(dryRunOption)
        .addOption(undoOption)
        .addOption(configFileOption)
        .addOption(endpointOption);
  }

  @Override
  public Integer call() {
    Logging.configure(Level.ERROR);
    Main.requireRoot("setup");
    Path configFile = configFileOption.<Path>getValue().toAbsolutePath().normalize();
    DockerClient client =
        new DockerClient(endpointOption.<Path>getValue(), DOCKER_TIMEOUT, Telemetry.NONE);
    String action = "cannot change " + configFile;
    try (FileChannel lockFile =
            FileChannel.open(
                LOCK_FILE,
                Set.of(CREATE, WRITE),
                PosixFilePermissions.asFileAttribute(
                    PosixFilePermissions.fromString("rw-------")));
        FileLock _ = lockFile.lock()) {
      DockerSetup setup = new DockerSetup(configFile, client, dryRunOption.<Boolean>getValue());
      (undoOption.<Boolean>getValue() ? setup.undo() : setup.apply()).forEach(System.out::println);
      return 0;
    } catch (IOException e) {
      throw CriException.fromIoException(action, e);
    } catch (CriException e) {
      throw e.withContext(action);
    }
  }
}
