package io.dockline.shim.setup;

import static io.dockline.shim.setup.ConfigReloader.newConflict;
import static io.dockline.shim.setup.DaemonConfig.LIVE_RESTORE;
import static io.dockline.shim.setup.DaemonConfig.RUNTIMES;
import static io.dockline.shim.spec.RuntimeHandlers.WRAPPER;

import com.fasterxml.jackson.databind.JsonNode;
import io.dockline.shim.docker.ContainerApi;
import io.dockline.shim.docker.ContainerClient.Summary;
import io.dockline.shim.docker.DockerClient;
import io.dockline.shim.docker.DockerRequest;
import io.dockline.shim.util.Text;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.function.Predicate;

/**
 * One run of {@code dockline setup} or of its {@code --undo}. Each returns the lines to print. A
 * failure restores the config file.
 */
public final class DockerSetup {
  /** In the undo record, beside the keys that setup added: it created the config file. */
  private static final String CREATED_FILE = "file";

  private final SetupFiles files;
  private final Optional<String> originalText;
  private final DaemonConfig original;
  private final DockerClient client;
  private final ConfigReloader reloader;
  private final EngineSettings engine;
  private final boolean dryRun;
  private final List<String> output = new ArrayList<>();

  /** Reads the file and the engine's state. {@code configFile} must be absolute. */
  public DockerSetup(Path configFile, DockerClient client, boolean dryRun) throws IOException {
    this.client = client;
    this.dryRun = dryRun;
    files = new SetupFiles(configFile);
    originalText = files.readConfig();
    original = DaemonConfig.parse(originalText.orElse(""));
    reloader = ConfigReloader.connect(client, configFile);
    engine = EngineSettings.read(client);
  }

  /** Installs the wrapper, registers it, and turns on live restore where nothing decides it. */
  public List<String> apply() throws IOException {
    Path wrapper = files.getWrapper();
    boolean isInFile = isWrapperInFile();
    List<String> additions = new ArrayList<>(isInFile ? files.readUndoRecord() : List.of());
    boolean installsWrapper = !SetupFiles.isWrapperCurrent(wrapper);
    if (installsWrapper) {
      addStep("install " + wrapper);
    }
    if (originalText.isEmpty()) {
      additions.add(CREATED_FILE);
      addStep("create " + files.configFile());
    }
    DaemonConfig config = original;
    if (!isInFile) {
      if (original.findValue(RUNTIMES).isEmpty()) {
        additions.add(RUNTIMES);
      }
      config = config.withWrapper(wrapper);
      addStep(
          "add \"%s\": %s to \"runtimes\" in %s"
              .formatted(WRAPPER, DaemonConfig.formatRuntime(wrapper), files.configFile()));
    }
    Optional<String> liveRestoreOwner = findLiveRestoreOwner();
    if (liveRestoreOwner.isEmpty()) {
      additions.add(LIVE_RESTORE);
      config = config.withValue(LIVE_RESTORE, "true");
      addStep("add \"live-restore\": true to " + files.configFile());
    }
    boolean expectsLiveRestore =
        config.findValue(LIVE_RESTORE).map(JsonNode::asBoolean).orElse(engine.liveRestoreEnabled());
    Predicate<EngineSettings> isLoaded =
        settings ->
            settings.findWrapperPath().equals(Optional.of(wrapper.toString()))
                && settings.liveRestoreEnabled() == expectsLiveRestore;
    boolean reloads = isModified(config) || !isLoaded.test(engine);
    if (reloads) {
      reloader.validate(config);
      addReloadSteps(config);
    }
    if (!dryRun) {
      if (installsWrapper) {
        files.installWrapper(this::runWrapper);
      } else {
        runWrapper(wrapper);
      }
      if (reloads) {
        load(config, additions, () -> reloader.reload(isLoaded));
      }
    }
    return finishOutput(
        "Docker has the runtime %s, and live restore is %s"
            .formatted(
                WRAPPER, expectsLiveRestore ? "on" : "off (" + liveRestoreOwner.orElse("") + ")"));
  }

  /** Removes what {@link #apply} added, and keeps later edits of the file. */
  public List<String> undo() throws IOException {
    List<String> additions = files.readUndoRecord();
    DaemonConfig config = original.withoutWrapper();
    if (isWrapperInFile()) {
      addStep("remove \"%s\" from \"runtimes\" in %s".formatted(WRAPPER, files.configFile()));
    }
    boolean revertsLiveRestore =
        additions.contains(LIVE_RESTORE)
            && config.findValue(LIVE_RESTORE).filter(JsonNode::asBoolean).isPresent();
    // A reload ignores an absent key, so dockerd first loads a config with explicit defaults.
    DaemonConfig explicit =
        config.findValue(RUNTIMES).filter(JsonNode::isObject).isPresent()
            ? config
            : config.withValue(RUNTIMES, "{}");
    if (revertsLiveRestore) {
      explicit = explicit.withValue(LIVE_RESTORE, "false");
      config = config.withoutKey(LIVE_RESTORE);
      addStep("remove \"live-restore\" from " + files.configFile());
    }
    if (additions.contains(RUNTIMES)
        && config.findValue(RUNTIMES).filter(JsonNode::isEmpty).isPresent()) {
      config = config.withoutKey(RUNTIMES);
    }
    boolean deletesFile =
        config.isEmpty()
            && (originalText.isEmpty() || additions.contains(CREATED_FILE))
            && !Files.isSymbolicLink(files.configFile());
    boolean reloads = isModified(config) || engine.findWrapperPath().isPresent();
    rejectIfWrapperInUse();
    if (reloads) {
      if (original.findValue("default-runtime").map(JsonNode::asText).orElse("").equals(WRAPPER)) {
        throw newConflict("\"default-runtime\" is \"%s\": change it first", WRAPPER);
      }
      reloader.validate(explicit);
      addReloadSteps(config);
      if (deletesFile && originalText.isPresent()) {
        addStep("delete " + files.configFile() + ", which setup created");
      }
    }
    if (Files.exists(files.getWrapper())) {
      addStep("delete " + files.getWrapper());
    }
    if (!dryRun) {
      if (reloads) {
        load(explicit, additions, () -> reloadWithoutWrapper(revertsLiveRestore));
        if (deletesFile) {
          Files.delete(files.configFile());
        } else {
          files.writeConfig(config.getText());
        }
      }
      Files.deleteIfExists(files.getWrapper());
      files.writeUndoRecord(List.of());
    }
    return finishOutput("Docker does not have the runtime " + WRAPPER);
  }

  private void reloadWithoutWrapper(boolean revertsLiveRestore) {
    reloader.reload(
        settings ->
            settings.findWrapperPath().isEmpty()
                && !(revertsLiveRestore && settings.liveRestoreEnabled()));
    // The server may have created a container since the first check.
    rejectIfWrapperInUse();
  }

  /** Fails if the file has a runtime of the wrapper's name that setup did not write. */
  private boolean isWrapperInFile() {
    Optional<JsonNode> runtime = original.findRuntime(WRAPPER);
    if (runtime.isPresent()
        && !(runtime.get().path("path").asText().equals(files.getWrapper().toString())
            && runtime.get().path("runtimeArgs").isEmpty())) {
      throw newConflict(
          "it has a runtime \"%s\" that is not %s: rename or remove that runtime",
          WRAPPER, DaemonConfig.formatRuntime(files.getWrapper()));
    }
    return runtime.isPresent();
  }

  /** Returns why setup must not add {@code live-restore}, if there is a reason. */
  private Optional<String> findLiveRestoreOwner() {
    if (original.findValue(LIVE_RESTORE).isPresent()) {
      return Optional.of("the file sets it");
    }
    // dockerd does not start with one setting in both the file and a flag.
    if (reloader.dockerd().hasFlag("--" + LIVE_RESTORE)) {
      return Optional.of("dockerd's flag sets it");
    }
    return engine.isSwarmMember() ? Optional.of("swarm mode excludes it") : Optional.empty();
  }

  private void runWrapper(Path file) throws IOException {
    reloader
        .dockerd()
        .runCommand(files.getWrapper() + " --version", List.of(file.toString(), "--version"));
  }

  private void rejectIfWrapperInUse() {
    List<String> ids =
        new ContainerApi(client)
            .list().stream().map(Summary::id).filter(this::usesWrapper).toList();
    if (!ids.isEmpty()) {
      throw newConflict(
          "%d containers, such as %s, use the runtime %s: drain the node, or recreate its pods under --drop-pause-container=false",
          ids.size(), Text.shortenId(ids.getFirst()), WRAPPER);
    }
  }

  /** Docker's list has neither a container's runtime nor a filter for it. */
  private boolean usesWrapper(String containerId) {
    return client
        .findJson(
            DockerRequest.get("inspect", "/containers/" + containerId + "/json"), JsonNode.class)
        .filter(container -> container.at("/HostConfig/Runtime").asText().equals(WRAPPER))
        .isPresent();
  }

  /** Writes {@code config} and runs {@code reload}. If that fails, it restores the file. */
  private void load(DaemonConfig config, List<String> additions, Runnable reload)
      throws IOException {
    List<String> previousAdditions = files.readUndoRecord();
    try {
      if (isModified(config)) {
        if (originalText.isPresent()) {
          files.writeBackup(originalText.get());
        }
        files.writeUndoRecord(additions.stream().distinct().toList());
        files.writeConfig(config.getText());
      }
      reload.run();
    } catch (IOException | RuntimeException e) {
      restoreConfig();
      if (!isWrapperInFile() && engine.findWrapperPath().isEmpty()) {
        Files.deleteIfExists(files.getWrapper());
      }
      files.writeUndoRecord(previousAdditions);
      throw e;
    }
  }

  private void restoreConfig() throws IOException {
    if (files.readConfig().equals(originalText)) {
      return;
    }
    if (originalText.isPresent()) {
      files.writeConfig(originalText.get());
    } else {
      Files.delete(files.configFile());
    }
    if (isWrapperInFile()) {
      reloader.dockerd().sendReloadSignal();
    }
  }

  private boolean isModified(DaemonConfig config) {
    return !config.getText().equals(original.getText());
  }

  private void addReloadSteps(DaemonConfig config) {
    if (isModified(config) && originalText.isPresent()) {
      addStep("save the previous file as " + files.getBackup());
    }
    addStep("reload dockerd (PID " + reloader.dockerd().pid() + "), which restarts no container");
  }

  private void addStep(String step) {
    output.add((dryRun ? "would " : "done: ") + step);
  }

  private List<String> finishOutput(String result) {
    if (output.isEmpty()) {
      output.add("nothing to change: " + result);
    } else if (!dryRun) {
      output.add(result);
    }
    return output;
  }
}
