package io.dockline.shim.docker;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.github.dockerjava.transport.DockerHttpClient.Response;
import io.dockline.shim.util.CriException;
import io.dockline.shim.util.CriException.Code;
import java.io.IOException;
import java.nio.file.Path;
import org.apache.commons.compress.archivers.tar.TarArchiveEntry;
import org.apache.commons.compress.archivers.tar.TarArchiveInputStream;

/** Reads small text files from a container's root filesystem through Docker's archive endpoint. */
public final class ContainerFiles {
  private static final int MAX_FILE_BYTES = 8 << 20;
  private static final int MAX_SYMLINK_DEPTH = 16;

  /** The content of a regular file, or the target of a symbolic link. */
  private record ArchiveEntry(String text, String linkTarget) {}

  private final DockerClient docker;

  public ContainerFiles(DockerClient docker) {
    this.docker = docker;
  }

  /** Docker's archive API responds with 404 both for a missing path and for a missing container. */
  static boolean isPathNotFound(CriException failure) {
    return failure.code() == Code.NOT_FOUND
        && !failure.getMessage().contains("No such container: ");
  }

  /** Returns the content of {@code path}, or "" if it is missing or is not a regular file. */
  public String readFile(String containerId, String path) {
    Path file = Path.of(path);
    for (int linkCount = 0; linkCount < MAX_SYMLINK_DEPTH; linkCount++) {
      DockerRequest request =
          DockerRequest.get("archive", ContainerApi.path(containerId, "/archive"))
              .addQueryParameter("path", file);
      ArchiveEntry entry;
      try {
        entry = docker.read(request, (response, _) -> readFirstEntry(response, path));
      } catch (CriException e) {
        if (isPathNotFound(e)) {
          return "";
        }
        throw e;
      }
      if (entry.linkTarget().isEmpty()) {
        return entry.text();
      }
      file = file.resolveSibling(entry.linkTarget());
    }
    throw new CriException(
        Code.INTERNAL,
        "%s in the image has more than %d levels of symbolic links"
            .formatted(path, MAX_SYMLINK_DEPTH));
  }

  private static ArchiveEntry readFirstEntry(Response response, String path) throws IOException {
    TarArchiveInputStream tar = new TarArchiveInputStream(response.getBody());
    TarArchiveEntry entry = tar.getNextEntry();
    if (entry == null || entry.isDirectory()) {
      return new ArchiveEntry("", "");
    }
    if (entry.getSize() > MAX_FILE_BYTES) {
      throw new CriException(
          Code.RESOURCE_EXHAUSTED,
          "%s in the image has %d bytes; the limit is 8 MiB".formatted(path, entry.getSize()));
    }
    return new ArchiveEntry(
        new String(tar.readAllBytes(), UTF_8), entry.isSymbolicLink() ? entry.getLinkName() : "");
  }
}
