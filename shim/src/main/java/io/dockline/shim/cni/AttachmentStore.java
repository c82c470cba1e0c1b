package io.dockline.shim.cni;

import com.fasterxml.jackson.databind.node.ObjectNode;
import io.dockline.shim.util.AtomicFiles;
import io.dockline.shim.util.CriException;
import io.dockline.shim.util.CriException.Code;
import io.dockline.shim.util.Text;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.util.Base64;
import java.util.Comparator;
import java.util.List;
import java.util.Optional;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Stores {@link Attachment}s in the format of libcni's cache, so that another runtime's attachments
 * can be torn down too. Unlike libcni, dockline also writes a record before ADD, without a result.
 */
final class AttachmentStore {
  private static final Logger LOG = LoggerFactory.getLogger(AttachmentStore.class);
  private static final String KIND = "cniCacheV1";
  private static final String KIND_PATTERN = "cniCacheV\\d+";

  /** Other runtimes attach each pod to this network. It has no state outside the namespace. */
  private static final String LOOPBACK_NETWORK = "cni-loopback";

  /** A record's file, and the attachment that its name identifies. */
  record RecordFile(Path path, String sandboxId, String interfaceName) {}

  private final Path directory;

  AttachmentStore(Path cacheDirectory) {
    this.directory = cacheDirectory.resolve("results");
  }

  void writeRecord(Attachment attachment) {
    ObjectNode json =
        CniJson.createObject()
            .put("kind", KIND)
            .put("containerId", attachment.sandboxId())
            .put("config", attachment.network().toBytes())
            .put("ifName", Attachment.INTERFACE_NAME)
            .put("networkName", attachment.network().name())
            .put("netns", attachment.netns());
    json.set("cniArgs", attachment.args());
    json.set("capabilityArgs", attachment.capabilityArgs());
    if (attachment.hasResult()) {
      json.set("result", attachment.result());
    }
    Path file = directory.resolve(attachment.network().name() + getSuffix(attachment.sandboxId()));
    try {
      AtomicFiles.createDirectory(directory);
      AtomicFiles.write(file, CniJson.toBytes(json));
    } catch (IOException e) {
      throw CriException.fromIoException("store the CNI record " + file, e);
    }
  }

  /**
   * Returns the sandbox's records, newest first. A delegating plugin such as Multus writes records
   * for its delegates, which are older than its own.
   */
  List<Path> listSandboxRecords(String sandboxId) {
    String suffix = getSuffix(sandboxId);
    return listFiles().stream()
        .filter(
            file -> file.toString().endsWith(suffix) && !file.endsWith(LOOPBACK_NETWORK + suffix))
        .sorted(Comparator.comparingLong((Path file) -> file.toFile().lastModified()).reversed())
        .toList();
  }

  /** Returns the records of all sandboxes and interfaces on the network {@code networkName}. */
  List<RecordFile> listNetworkRecords(String networkName) {
    Pattern fileName = Pattern.compile(Pattern.quote(networkName) + "-(\\w{64})-(.+)(?<!\\.new)");
    return listFiles().stream()
        .map(file -> fileName.matcher(file.getFileName().toString()))
        .filter(Matcher::matches)
        .map(
            match ->
                new RecordFile(directory.resolve(match.group()), match.group(1), match.group(2)))
        .toList();
  }

  /** Returns empty if the record is corrupt or no longer exists. */
  Optional<Attachment> readRecord(Path file, String sandboxId) {
    byte[] content;
    try {
      content = Files.readAllBytes(file);
    } catch (NoSuchFileException _) {
      return Optional.empty();
    } catch (IOException e) {
      throw CriException.fromIoException("read the CNI record " + file, e);
    }
    try {
      ObjectNode json = CniJson.parseObject(content);
      String kind = json.path("kind").asText();
      if (!kind.equals(KIND) && kind.matches(KIND_PATTERN)) {
        throw new CriException(
            Code.FAILED_PRECONDITION,
            "the CNI record %s has the newer format %s, expected %s"
                .formatted(file, Text.quote(kind), KIND));
      }
      ObjectNode config =
          CniJson.parseObject(Base64.getDecoder().decode(json.path("config").asText()));
      return Optional.of(
          new Attachment(
              sandboxId,
              json.path("netns").asText(""),
              config.has("plugins")
                  ? NetworkConfigList.parseList(config, _ -> List.of())
                  : NetworkConfigList.parseSinglePlugin(config),
              json.path("cniArgs"),
              json.path("capabilityArgs"),
              json.path("result")));
    } catch (IOException | IllegalArgumentException e) {
      LOG.debug("the CNI record {} is corrupt", file, e);
      return Optional.empty();
    }
  }

  /** Deletes the sandbox's records and their temporary files. Works on a full disk. */
  void deleteRecords(String sandboxId) {
    String suffix = getSuffix(sandboxId);
    for (Path file : listFiles()) {
      try {
        if (file.getFileName().toString().contains(suffix)) {
          Files.deleteIfExists(file);
        }
      } catch (IOException e) {
        throw CriException.fromIoException("delete the CNI record " + file, e);
      }
    }
  }

  private List<Path> listFiles() {
    try (Stream<Path> files = Files.list(directory)) {
      return files.sorted().toList();
    } catch (NoSuchFileException _) {
      return List.of();
    } catch (IOException e) {
      throw CriException.fromIoException("list the CNI records in " + directory, e);
    }
  }

  private static String getSuffix(String sandboxId) {
    return "-" + sandboxId + "-" + Attachment.INTERFACE_NAME;
  }
}
