package io.dockline.shim.cni;

import com.fasterxml.jackson.databind.node.ArrayNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.dockline.shim.cni.AttachmentStore.RecordFile;
import io.dockline.shim.linux.Processes;
import io.dockline.shim.util.CriException;
import io.dockline.shim.util.Deadline;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.Stream;

/**
 * Finds stale attachments, and sends the GC command. Releasing an address that is in use would give
 * it to two pods, so an attachment counts as valid unless it is provably stale.
 */
record NetworkGarbageCollector(PluginExecutor executor, AttachmentStore store) {
  /** For the whole chain. ADD and DEL wait while GC runs. */
  private static final Duration GC_TIMEOUT = Duration.ofSeconds(10);

  /** libcni's default cache, which has the attachments of containerd and CRI-O. */
  private static final AttachmentStore LIBCNI_STORE = new AttachmentStore(Path.of("/var/lib/cni"));

  /**
   * Returns the sandboxes that have a record on {@code network}, but are not in {@code
   * liveSandboxIds} and have neither a network namespace nor a process. A sandbox that is being
   * created has a namespace before it has a record.
   */
  List<String> findStaleSandboxIds(NetworkConfigList network, Set<String> liveSandboxIds) {
    return store.listNetworkRecords(network.name()).stream()
        .filter(file -> file.interfaceName().equals(Attachment.INTERFACE_NAME))
        .filter(file -> !liveSandboxIds.contains(file.sandboxId()))
        .filter(file -> isNamespaceDeleted(file) && !Processes.hasAnyProcess(file.sandboxId()))
        .map(RecordFile::sandboxId)
        .toList();
  }

  private boolean isNamespaceDeleted(RecordFile file) {
    return store
        .readRecord(file.path(), file.sandboxId())
        .map(Attachment::netns)
        .filter(netns -> netns.isEmpty() || Files.notExists(Path.of(netns)))
        .isPresent();
  }

  /**
   * Sends GC to every plugin, and returns the failures. The valid attachments are {@code
   * liveSandboxIds} and all that have a record. No ADD or DEL may run concurrently.
   */
  List<CriException> sendGcCommand(NetworkConfigList network, Set<String> liveSandboxIds) {
    ArrayNode validAttachments = CniJson.createObject().arrayNode();
    Stream.concat(
            liveSandboxIds.stream().map(id -> buildAttachmentId(id, Attachment.INTERFACE_NAME)),
            Stream.of(store, LIBCNI_STORE)
                .flatMap(records -> records.listNetworkRecords(network.name()).stream())
                .map(file -> buildAttachmentId(file.sandboxId(), file.interfaceName())))
        .distinct()
        .forEach(validAttachments::add);
    Deadline deadline = Deadline.after(GC_TIMEOUT);
    List<CriException> failures = new ArrayList<>();
    for (PluginConfig plugin : network.plugins()) {
      ObjectNode request = network.buildRequest(plugin);
      request.set("cni.dev/valid-attachments", validAttachments);
      // libcni also sends this key, which an early text of the specification had by mistake.
      request.set("cni.dev/attachments", validAttachments);
      try {
        executor.execute(plugin.type(), "GC", Map.of(), request, deadline).throwIfFailed();
      } catch (CriException e) {
        failures.add(e);
      }
      if (deadline.isExpired()) {
        break;
      }
    }
    return failures;
  }

  private static ObjectNode buildAttachmentId(String sandboxId, String interfaceName) {
    return CniJson.createObject().put("containerID", sandboxId).put("ifname", interfaceName);
  }
}
