package io.dockline.shim.cni;

import static io.dockline.shim.util.JsonFields.getIgnoringCase;

import com.fasterxml.jackson.databind.JsonNode;
import io.dockline.shim.util.CriException;
import io.dockline.shim.util.CriException.Code;
import io.dockline.shim.util.Deadline;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.FileTime;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Caches each plugin's response to VERSION until its executable changes. Thread-safe. */
final class PluginVersionCache {
  private static final Logger LOG = LoggerFactory.getLogger(PluginVersionCache.class);
  private static final Duration VERSION_TIMEOUT = Duration.ofSeconds(3);

  /** libcni sets these too: old plugins require them for every command. */
  private static final Map<String, String> ENVIRONMENT =
      Map.of("CNI_NETNS", "dummy", "CNI_IFNAME", "dummy");

  private record Entry(FileTime modifiedTime, long size, List<String> versions) {}

  private final PluginExecutor executor;
  private final Map<Path, Entry> entries = new ConcurrentHashMap<>();

  PluginVersionCache(PluginExecutor executor) {
    this.executor = executor;
  }

  /** Returns the {@code supportedVersions} of a plugin, or an empty list if they are unknown. */
  List<String> getSupportedVersions(String type) throws IOException {
    Path executable = executor.findExecutable(type);
    FileTime modifiedTime = Files.getLastModifiedTime(executable);
    long size = Files.size(executable);
    Entry cached = entries.get(executable);
    if (cached != null && cached.modifiedTime().equals(modifiedTime) && cached.size() == size) {
      return cached.versions();
    }
    try {
      List<String> versions = requestVersions(type);
      entries.put(executable, new Entry(modifiedTime, size, versions));
      return versions;
    } catch (CriException e) {
      if (e.code() == Code.CANCELLED) {
        throw e;
      }
      // A timeout or a failed exec may be transient, so it is not cached.
      LOG.debug("the CNI versions of plugin {} are unknown", type, e);
      return List.of();
    }
  }

  private List<String> requestVersions(String type) {
    JsonNode request = CniJson.createObject().put("cniVersion", CniVersion.V1_1_0.toString());
    JsonNode output =
        executor
            .execute(type, "VERSION", ENVIRONMENT, request, Deadline.after(VERSION_TIMEOUT))
            .output();
    return getIgnoringCase(output, "supportedVersions")
        .valueStream()
        .map(JsonNode::asText)
        .toList();
  }
}
