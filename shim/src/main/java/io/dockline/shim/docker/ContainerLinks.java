package io.dockline.shim.docker;

import com.fasterxml.jackson.annotation.JsonProperty;
import com.github.dockerjava.transport.DockerHttpClient.Response;
import io.dockline.shim.util.CriException;
import java.io.IOException;
import java.nio.file.Path;
import java.util.Base64;

/** Resolves symbolic links in a container's root filesystem, through Docker's archive API. */
public final class ContainerLinks {
  private static final String STAT_HEADER = "X-Docker-Container-Path-Stat";

  /** Go's {@code fs.ModeDir}. */
  private static final long DIRECTORY_MODE = 1L << 31;

  /** Docker resolves {@code linkTarget} completely. It is empty unless the path is a link. */
  private record PathStat(
      @JsonProperty("mode") long mode, @JsonProperty("linkTarget") String linkTarget) {}

  private final DockerClient client;

  public ContainerLinks(DockerClient client) {
    this.client = client;
  }

  /** Returns the absolute {@code path} without links. Components that do not exist are kept. */
  public Path resolveLinks(String containerId, Path path) {
    Path resolved = Path.of("/");
    boolean mayHaveChildren = true;
    for (Path name : path) {
      resolved = resolved.resolve(name);
      if (mayHaveChildren) {
        PathStat stat = readStat(containerId, resolved);
        boolean isLink = !stat.linkTarget().isEmpty();
        resolved = isLink ? Path.of(stat.linkTarget()) : resolved;
        mayHaveChildren = isLink || (stat.mode() & DIRECTORY_MODE) != 0;
      }
    }
    return resolved;
  }

  /** Reads only the response's header: closing the response aborts the archive. */
  private PathStat readStat(String containerId, Path path) {
    DockerRequest request =
        DockerRequest.get("archive", ContainerApi.path(containerId, "/archive"))
            .addQueryParameter("path", path);
    try {
      return client.read(request, (response, _) -> parseStat(response));
    } catch (CriException e) {
      if (ContainerFiles.isPathNotFound(e)) {
        return new PathStat(0, "");
      }
      throw e;
    }
  }

  private static PathStat parseStat(Response response) throws IOException {
    String header = response.getHeader(STAT_HEADER);
    if (header == null) {
      throw new IOException("the response has no " + STAT_HEADER + " header");
    }
    return DockerJson.MAPPER.readValue(Base64.getDecoder().decode(header), PathStat.class);
  }
}
