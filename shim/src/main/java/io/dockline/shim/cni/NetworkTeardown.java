package io.dockline.shim.cni;

import com.fasterxml.jackson.databind.JsonNode;
import io.dockline.shim.util.CriException;
import io.dockline.shim.util.CriException.Code;
import io.dockline.shim.util.Deadline;
import io.dockline.shim.util.Text;
import java.io.IOException;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Optional;
import java.util.regex.Pattern;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Runs DEL for an {@link Attachment}, and decides from {@code --cni-conf-dir} what a failure means.
 *
 * <ul>
 *   <li>If the plugin is still configured, the failure is treated as transient. The chain stops, so
 *       that the address is not released while rules refer to it, and kubelet retries.
 *   <li>If it is configured differently, DEL is repeated with the current config.
 *   <li>If it is no longer configured, it is skipped: nothing would ever make it succeed.
 * </ul>
 */
final class NetworkTeardown {
  private static final Logger LOG = LoggerFactory.getLogger(NetworkTeardown.class);

  /** The specification's error code for "container unknown or does not exist". */
  private static final int UNKNOWN_CONTAINER_CODE = 3;

  /**
   * containerd accepts a failed DEL whose message has "not found", or "no such file or directory"
   * without a namespace. These patterns exclude the transient cases, a missing executable or agent
   * socket. See {@code Remove} in https://github.com/containerd/go-cni/blob/v1.1.13/cni.go.
   */
  private static final Pattern RESOURCE_NOT_FOUND =
      Pattern.compile("(?<!executable file |command |: )not found");

  private static final Pattern NAMESPACE_NOT_FOUND =
      Pattern.compile("(netns|namespace|\"\").*no such file or directory");

  /** A plugin config that is currently in {@code file}. */
  private record ConfiguredPlugin(Path file, NetworkConfigList network, PluginConfig plugin) {}

  private final PluginExecutor executor;
  private final NetworkConfigLoader configLoader;
  private final PodCidrStore podCidrs;
  private final Duration timeout;

  NetworkTeardown(
      PluginExecutor executor,
      NetworkConfigLoader configLoader,
      PodCidrStore podCidrs,
      Duration timeout) {
    this.executor = executor;
    this.configLoader = configLoader;
    this.podCidrs = podCidrs;
    this.timeout = timeout;
  }

  /** Runs DEL for {@code plugins} in reverse order. */
  void deleteAttachment(
      Attachment attachment, List<PluginConfig> plugins, SandboxEndpoint endpoint) {
    Deadline deadline = Deadline.after(timeout);
    if (!attachment.hasResult()) {
      OrphanedPluginKiller.terminateAddProcesses(attachment.sandboxId(), deadline);
    }
    for (PluginConfig plugin : plugins.reversed()) {
      try {
        runDel(attachment, plugin, deadline);
      } catch (CriException failure) {
        if (failure.code() == Code.CANCELLED) {
          throw failure;
        }
        recoverOrThrow(attachment, plugin, endpoint, failure);
        releaseIpamAddress(attachment, plugin);
        // The failure may have been a timeout.
        deadline = Deadline.after(timeout);
      }
    }
  }

  private void runDel(Attachment attachment, PluginConfig plugin, Deadline deadline) {
    PluginResponse response = executeDel(plugin.type(), attachment, plugin, deadline);
    if (response.exitCode() != 0 && isAlreadyDeleted(response, attachment)) {
      logWarning(attachment, response.createException(response.getErrorMessage()), "ignoring it");
      releaseIpamAddress(attachment, plugin);
    } else {
      response.throwIfFailed();
    }
  }

  private static boolean isAlreadyDeleted(PluginResponse response, Attachment attachment) {
    String message = response.getErrorMessage();
    return response.getErrorCode() == UNKNOWN_CONTAINER_CODE
        || RESOURCE_NOT_FOUND.matcher(message).find()
        || (attachment.netns().isEmpty() && NAMESPACE_NOT_FOUND.matcher(message).find());
  }

  /** Returns normally if the chain may continue after {@code failure} of {@code plugin}. */
  private void recoverOrThrow(
      Attachment attachment, PluginConfig plugin, SandboxEndpoint endpoint, CriException failure) {
    List<Path> files = configLoader.listConfigFiles();
    List<ConfiguredPlugin> configured = findConfiguredPlugins(files, attachment, plugin.type());
    if (configured.isEmpty()) {
      // An agent may delete or rewrite its config while it restarts. Until the first file parses,
      // only a missing executable proves an uninstall.
      if (executor.isInstalled(plugin.type())
          && files.stream().findFirst().flatMap(this::tryParse).isEmpty()) {
        throw addRetryReason(
            failure, "the plugin is installed, and the first CNI config is missing or invalid");
      }
      logWarning(
          attachment,
          failure,
          "skipping DEL of plugin " + plugin.type() + ", which is no longer configured");
      return;
    }
    JsonNode failedRequest = attachment.buildDelRequest(plugin);
    for (ConfiguredPlugin current : configured) {
      if (applyConfig(attachment, current, endpoint)
          .buildDelRequest(current.plugin())
          .equals(failedRequest)) {
        throw addRetryReason(failure, "the plugin is configured in " + current.file());
      }
    }
    ConfiguredPlugin replacement = configured.getFirst();
    try {
      runDel(
          applyConfig(attachment, replacement, endpoint),
          replacement.plugin(),
          Deadline.after(timeout));
    } catch (CriException e) {
      throw addRetryReason(e, "the plugin is configured in " + replacement.file());
    }
    logWarning(attachment, failure, "DEL succeeded with the config in " + replacement.file());
  }

  /**
   * Returns the current configs of the plugin {@code type}, those of the attachment's own network
   * first. Every file counts, since a plugin such as Multus delegates to the files after its own.
   * If ADD never succeeded, the stored config itself may be at fault, so only its own network
   * counts.
   */
  private List<ConfiguredPlugin> findConfiguredPlugins(
      List<Path> files, Attachment attachment, String type) {
    List<ConfiguredPlugin> matches = new ArrayList<>();
    for (Path file : files) {
      tryParse(file)
          .ifPresent(
              network ->
                  network.plugins().stream()
                      .filter(plugin -> plugin.type().equals(type))
                      .forEach(plugin -> matches.add(new ConfiguredPlugin(file, network, plugin))));
    }
    String networkName = attachment.network().name();
    return matches.stream()
        .filter(match -> attachment.hasResult() || match.network().name().equals(networkName))
        .sorted(Comparator.comparing(match -> !match.network().name().equals(networkName)))
        .toList();
  }

  private Optional<NetworkConfigList> tryParse(Path file) {
    try {
      return Optional.of(configLoader.parseFile(file));
    } catch (IOException _) {
      return Optional.empty();
    }
  }

  private Attachment applyConfig(
      Attachment attachment, ConfiguredPlugin current, SandboxEndpoint endpoint) {
    NetworkConfigList network;
    try {
      network = configLoader.negotiateVersion(current.network());
    } catch (IOException _) {
      // DEL reports the missing executable or unsupported version, if it concerns this plugin.
      network = current.network();
    }
    return attachment.withNetwork(
        network, PodArguments.buildCapabilityArgs(endpoint, network, podCidrs.getCidrs()));
  }

  /**
   * Runs DEL for the IPAM plugin of a {@code plugin} whose own DEL failed, and so may not have
   * delegated to it. Best effort: the IPAM plugin may be as broken as its caller.
   */
  private void releaseIpamAddress(Attachment attachment, PluginConfig plugin) {
    Optional<String> ipamType = plugin.findIpamType().filter(executor::isInstalled);
    try {
      ipamType.ifPresent(
          type -> executeDel(type, attachment, plugin, Deadline.after(timeout)).throwIfFailed());
    } catch (CriException e) {
      if (e.code() == Code.CANCELLED) {
        throw e;
      }
      logWarning(attachment, e, "the address may remain allocated");
    }
  }

  private PluginResponse executeDel(
      String executableName, Attachment attachment, PluginConfig plugin, Deadline deadline) {
    return executor.execute(
        executableName,
        "DEL",
        attachment.buildEnvironment(),
        attachment.buildDelRequest(plugin),
        deadline);
  }

  private static CriException addRetryReason(CriException failure, String reason) {
    return new CriException(
        failure.code(), failure.getMessage() + " (DEL is required while " + reason + ")", failure);
  }

  private static void logWarning(Attachment attachment, CriException failure, String consequence) {
    LOG.warn(
        "sandbox {}: {}; {}",
        Text.shortenId(attachment.sandboxId()),
        failure.getMessage(),
        consequence);
  }
}
