package io.dockline.shim.docker;

import io.dockline.shim.util.StdioStream;
import io.netty.handler.codec.http.QueryStringEncoder;
import java.nio.charset.StandardCharsets;

/** Docker's attach endpoints. Each method may block, at least to negotiate the version. */
public final class AttachApi {
  /**
   * Docker cannot disable detach keys, so they are set to a sequence that nobody types. Docker
   * withholds the first key until the next byte arrives, so that is 0xFF, which UTF-8 never uses.
   * See {@code copyEscapable} in
   * https://github.com/moby/moby/blob/v28.5.2/container/stream/attach.go
   */
  private static final String DETACH_KEYS =
      (char) 0xff + ",ctrl-],q,ctrl-@,Z,ctrl-_,7,ctrl-f,~,ctrl-y,K,ctrl-b,x";

  private final DockerClient client;

  public AttachApi(DockerClient client) {
    this.client = client;
  }

  public void resizeContainer(String containerId, int width, int height) {
    client.send(
        DockerRequest.post("resize", "/containers/" + containerId + "/resize")
            .addQueryParameter("w", width)
            .addQueryParameter("h", height));
  }

  /** {@code tty} must be the setting of the container, whatever the client requested. */
  public StdioStream.Connector prepareAttach(String containerId, boolean stdin, boolean tty) {
    // ISO 8859-1 encodes the first detach key as the single byte 0xFF.
    QueryStringEncoder uri =
        new QueryStringEncoder(
            "/containers/" + containerId + "/attach", StandardCharsets.ISO_8859_1);
    uri.addParam("stream", "1");
    uri.addParam("stdout", "1");
    uri.addParam("stderr", "1");
    uri.addParam("stdin", Boolean.toString(stdin));
    uri.addParam("detachKeys", DETACH_KEYS);
    return new HijackedStream.Request(
        client.getSocket(), client.getVersionPrefix() + uri, tty, client.getTimeout());
  }
}
