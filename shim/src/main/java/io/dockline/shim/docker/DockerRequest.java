package io.dockline.shim.docker;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.core.JsonProcessingException;
import com.github.dockerjava.transport.DockerHttpClient.Request;
import java.io.UncheckedIOException;
import java.net.URLEncoder;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/** One request to Docker, built by one thread and sent by {@link DockerClient}. */
public final class DockerRequest {
  final String operation;
  Duration timeoutExtension = Duration.ZERO;
  @Nullable Duration timeout;

  private final Request.Builder request = Request.builder();
  private final StringBuilder path;
  private char separator = '?';

  /** The operation, such as {@code inspect}, labels the request in metrics. */
  private DockerRequest(Request.Method method, String operation, String path) {
    this.operation = operation;
    this.path = new StringBuilder(path);
    request.method(method);
  }

  public static DockerRequest get(String operation, String path) {
    return new DockerRequest(Request.Method.GET, operation, path);
  }

  public static DockerRequest post(String operation, String path) {
    return new DockerRequest(Request.Method.POST, operation, path);
  }

  public static DockerRequest delete(String operation, String path) {
    return new DockerRequest(Request.Method.DELETE, operation, path);
  }

  public DockerRequest addQueryParameter(String name, Object value) {
    path.append(separator).append(name).append('=');
    path.append(URLEncoder.encode(value.toString(), UTF_8));
    separator = '&';
    return this;
  }

  /** Adds the {@code filters} parameter of a list or an event stream. */
  public DockerRequest addFilters(Map<String, List<String>> filters) {
    return addQueryParameter("filters", DockerJson.MAPPER.valueToTree(filters).toString());
  }

  public DockerRequest addHeader(String name, String value) {
    request.putHeader(name, value);
    return this;
  }

  public DockerRequest setBody(Object json) {
    try {
      request.bodyBytes(DockerJson.MAPPER.writeValueAsBytes(json));
    } catch (JsonProcessingException e) {
      throw new UncheckedIOException(e);
    }
    return addHeader("Content-Type", "application/json");
  }

  /** Replaces {@code --runtime-request-timeout} for this request. */
  public DockerRequest setTimeout(Duration value) {
    timeout = value;
    return this;
  }

  /** Adds to the timeout, for a request that is meant to wait. */
  public DockerRequest extendTimeout(Duration extension) {
    timeoutExtension = extension;
    return this;
  }

  Request toRequest(String versionPrefix) {
    return request.path(versionPrefix + path).build();
  }
}
