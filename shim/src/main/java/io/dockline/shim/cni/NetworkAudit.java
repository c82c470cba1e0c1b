package io.dockline.shim.cni;

import static io.dockline.shim.util.JsonFields.getIgnoringCase;

import io.dockline.shim.cni.AttachmentStore.RecordFile;
import io.dockline.shim.cni.NetworkConfigLoader.Selection;
import io.dockline.shim.cni.NetworkProblem.Reason;
import io.dockline.shim.cni.PluginExecutor.PluginNotFoundException;
import io.dockline.shim.util.CriException;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.stream.Stream;

/**
 * A read-only view of the node's CNI config and its address allocations, for doctor. Unless {@link
 * #hasNetwork} is true, only {@link #findProblems} may be called.
 */
public final class NetworkAudit {
  private static final String DEFAULT_HOST_LOCAL_DIRECTORY = "/var/lib/cni/networks";

  /** An address that is allocated to a sandbox, and the file that records the allocation. */
  public record Lease(String address, String sandboxId, Path file) {}

  private final PluginExecutor executor;
  private final AttachmentStore store;
  private final PodCidrStore podCidrs;
  private final Selection selection;

  public NetworkAudit(CniSettings settings) {
    executor = new PluginExecutor(settings.binDirs());
    store = new AttachmentStore(settings.cacheDir());
    podCidrs = new PodCidrStore(settings.cacheDir(), settings.podCidr());
    selection = new NetworkConfigLoader(settings.confDir(), executor).selectNetwork();
  }

  public boolean hasNetwork() {
    return selection.network().isPresent();
  }

  /** Returns the reasons why ADD would fail. */
  public List<NetworkProblem> findProblems() {
    if (!hasNetwork()) {
      return List.of(selection.describeFailure());
    }
    List<NetworkProblem> problems = new ArrayList<>();
    // Plugins execute their IPAM plugins themselves, so loading the config does not check those.
    for (String ipamType :
        streamPlugins().map(PluginConfig::findIpamType).flatMap(Optional::stream).toList()) {
      try {
        Path _ = executor.findExecutable(ipamType);
      } catch (PluginNotFoundException e) {
        problems.add(new NetworkProblem(Reason.PLUGIN_NOT_FOUND, String.valueOf(e.getMessage())));
      }
    }
    new NetworkReadiness(executor, podCidrs).findProblem(getNetwork()).ifPresent(problems::add);
    return problems;
  }

  /** Returns one problem for each config file that precedes the selected one. */
  public List<NetworkProblem> getSkippedConfigs() {
    return selection.skipped();
  }

  public String describeNetwork() {
    return "network %s, CNI %s, plugins %s"
        .formatted(
            getNetwork().name(), getNetwork().getVersion(), String.join(", ", getPluginTypes()));
  }

  public List<String> getPluginTypes() {
    return streamPlugins().map(PluginConfig::type).toList();
  }

  /** Returns the name of the host's bridge, if the network uses the bridge plugin. */
  public Optional<String> findBridgeName() {
    return streamPlugins()
        .filter(plugin -> plugin.type().equals("bridge"))
        .map(plugin -> getIgnoringCase(plugin.json(), "bridge").asText("cni0"))
        .findFirst();
  }

  /** Returns the subnets of pod addresses, or an empty list if the config does not state them. */
  public List<String> getSubnets() {
    return Stream.concat(
            streamPlugins().flatMap(plugin -> plugin.getSubnets().stream()),
            getNetwork().hasCapability(PodArguments.IP_RANGES)
                ? podCidrs.getCidrs().stream()
                : Stream.empty())
        .filter(IpAddresses::isCidr)
        .toList();
  }

  /** Reads the host-local plugin's lease files, also if the config does not name that plugin. */
  public List<Lease> readHostLocalLeases() {
    String dataDirectory =
        streamPlugins()
            .map(plugin -> getIgnoringCase(plugin.getIpam(), "dataDir").asText(""))
            .filter(directory -> !directory.isEmpty())
            .findFirst()
            .orElse(DEFAULT_HOST_LOCAL_DIRECTORY);
    List<Lease> leases = new ArrayList<>();
    for (Path file : listFiles(Path.of(dataDirectory, getNetwork().name()))) {
      String address = file.getFileName().toString();
      if (IpAddresses.isAddress(address)) {
        try {
          String sandboxId = Files.readString(file).lines().findFirst().orElse("").strip();
          leases.add(new Lease(address, sandboxId, file));
        } catch (NoSuchFileException _) {
          // A concurrent DEL has released the address.
        } catch (IOException e) {
          throw CriException.fromIoException("read " + file, e);
        }
      }
    }
    return leases;
  }

  /** Reads the addresses in the stored ADD results, whichever plugin allocated them. */
  public List<Lease> readStoredLeases() {
    List<Lease> leases = new ArrayList<>();
    for (RecordFile file : store.listNetworkRecords(getNetwork().name())) {
      store.readRecord(file.path(), file.sandboxId()).stream()
          .flatMap(attachment -> CniResults.getPodAddresses(attachment.result()).stream())
          .forEach(address -> leases.add(new Lease(address, file.sandboxId(), file.path())));
    }
    return leases;
  }

  private NetworkConfigList getNetwork() {
    return selection.getNetworkOrThrow();
  }

  private Stream<PluginConfig> streamPlugins() {
    return getNetwork().plugins().stream();
  }

  private static List<Path> listFiles(Path directory) {
    try (Stream<Path> files = Files.list(directory)) {
      return files.sorted().toList();
    } catch (NoSuchFileException _) {
      return List.of();
    } catch (IOException e) {
      throw CriException.fromIoException("list " + directory, e);
    }
  }
}
