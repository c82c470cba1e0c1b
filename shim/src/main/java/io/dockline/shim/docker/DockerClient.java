package io.dockline.shim.docker;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.core.JacksonException;
import com.github.dockerjava.transport.DockerHttpClient;
import com.github.dockerjava.transport.DockerHttpClient.Response;
import com.github.dockerjava.zerodep.ZerodepDockerHttpClient;
import com.google.common.base.Throwables;
import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.dockline.shim.util.CriException;
import io.dockline.shim.util.CriException.Code;
import io.dockline.shim.util.Telemetry;
import io.dockline.shim.util.Text;
import io.dockline.shim.util.Watchdog;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.io.UncheckedIOException;
import java.net.URI;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Objects;
import java.util.Optional;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import javax.net.ssl.SSLContext;
import org.jspecify.annotations.Nullable;

/**
 * Sends requests to Docker at a negotiated API version, each with a timeout. Thread-safe.
 *
 * <p>Failures are classified by HTTP status: 404 is NOT_FOUND, 409 FAILED_PRECONDITION and 400
 * INVALID_ARGUMENT. A lost connection is UNAVAILABLE. Interrupting the caller closes the request
 * and gives CANCELLED.
 */
public final class DockerClient {
  /** Ends the message of a failure to connect. */
  static final String RECOVERY_HINT = "check that dockerd is running (systemctl status docker)";

  /** API 1.41 came with Docker 20.10. */
  private static final int MIN_API_VERSION = 41;

  /** API 1.51 came with Docker 28.3, and Docker 29 serves it too. */
  private static final int MAX_API_VERSION = 51;

  private static final Pattern API_VERSION = Pattern.compile("1\\.(\\d{1,4})");
  private static final Duration PING_TIMEOUT = Duration.ofSeconds(8);
  private static final int MAX_ERROR_BODY_BYTES = 16 << 10;

  /** docker-java's pool never closes an idle connection, so those beyond this serve one request. */
  private static final int MAX_POOLED_CONNECTIONS = 12;

  /** The cause of a {@link #ping} failure when Docker responds but is too old. */
  public static final class UnsupportedApiVersionException extends Exception {
    private static final long serialVersionUID = 1L;
  }

  /** Consumes a successful response. It may reset or suspend {@code watchdog} as data arrives. */
  public interface ResponseReader<T> {
    T read(Response response, Watchdog watchdog) throws IOException;
  }

  /** Unused on a unix socket. Without it, docker-java loads the JDK's TLS classes at startup. */
  private static final class NoTls extends SSLContext {
    NoTls() {
      super(null, null, "none");
    }
  }

  /** A connection pool, closed once it is replaced and its last request has finished. */
  private final class Pool {
    final DockerHttpClient client =
        new ZerodepDockerHttpClient.Builder()
            .dockerHost(URI.create("unix://" + socket))
            .sslConfig(NoTls::new)
            .build();
    int referenceCount = 1;
  }

  private final Path socket;
  private final Duration timeout;
  private final Telemetry telemetry;

  @GuardedBy("this")
  private @Nullable Pool pool;

  private volatile int apiVersion;

  public DockerClient(Path socket, Duration timeout, Telemetry telemetry) {
    this.socket = socket;
    this.timeout = timeout;
    this.telemetry = telemetry;
  }

  public Path getSocket() {
    return socket;
  }

  /** The default request timeout. */
  public Duration getTimeout() {
    return timeout;
  }

  /** Returns the minor number of the API version in use: 41 for 1.41. */
  public int getApiVersion() {
    int cached = apiVersion;
    return cached != 0 ? cached : ping();
  }

  /** Returns the prefix of every path, such as {@code /v1.41}. */
  public String getVersionPrefix() {
    return "/v1." + getApiVersion();
  }

  /** Checks that Docker responds, and negotiates the API version again. */
  public int ping() {
    String offered =
        exchange(
            DockerRequest.get("ping", "/_ping").setTimeout(PING_TIMEOUT),
            "",
            (response, _) -> {
              drain(response.getBody());
              return String.valueOf(response.getHeader("Api-Version"));
            });
    Matcher version = API_VERSION.matcher(offered);
    int offeredVersion = version.matches() ? Integer.parseInt(version.group(1)) : 0;
    if (offeredVersion < MIN_API_VERSION) {
      throw new CriException(
          Code.UNAVAILABLE,
          "Docker at %s offers API version %s; 1.41 (Docker 20.10) or newer is needed"
              .formatted(socket, Text.quote(offered)),
          new UnsupportedApiVersionException());
    }
    int negotiated = Math.min(offeredVersion, MAX_API_VERSION);
    apiVersion = negotiated;
    return negotiated;
  }

  /** Discards the idle connections and the API version, which Docker's restart invalidates. */
  public synchronized void reset() {
    apiVersion = 0;
    if (pool != null) {
      release(pool);
      pool = null;
    }
  }

  public void send(DockerRequest request) {
    read(request, (response, _) -> drain(response.getBody()));
  }

  public <T> T readJson(DockerRequest request, Class<T> type) {
    return read(
        request,
        (response, _) -> {
          // Closing the body reads it to its end, which frees the connection for reuse.
          try (InputStream body = response.getBody()) {
            return DockerJson.MAPPER.readValue(body, type);
          }
        });
  }

  /** As {@link #readJson}, but empty for the status 404. */
  public <T> Optional<T> findJson(DockerRequest request, Class<T> type) {
    try {
      return Optional.of(readJson(request, type));
    } catch (CriException e) {
      if (e.code() == Code.NOT_FOUND) {
        return Optional.empty();
      }
      throw e;
    }
  }

  public <T> T read(DockerRequest request, ResponseReader<T> reader) {
    return exchange(request, getVersionPrefix(), reader);
  }

  /** Returns the exception for an error response. */
  public static CriException toException(int status, byte[] body) {
    String message = new String(body, UTF_8);
    try {
      message = DockerJson.MAPPER.readTree(message).path("message").asText(message);
    } catch (JacksonException _) {
      // Proxies and some of Docker's own paths respond in plain text.
    }
    Code code =
        switch (status) {
          case 400 -> Code.INVALID_ARGUMENT;
          case 404 -> Code.NOT_FOUND;
          case 409 -> Code.FAILED_PRECONDITION;
          case 502, 503 -> Code.UNAVAILABLE;
          default -> Code.INTERNAL;
        };
    return new CriException(
        code, "Docker responded with " + status + ": " + Text.toSingleLine(message));
  }

  private <T> T exchange(DockerRequest request, String prefix, ResponseReader<T> reader) {
    long start = System.nanoTime();
    Duration effectiveTimeout =
        (request.timeout != null ? request.timeout : timeout).plus(request.timeoutExtension);
    Pool acquired = acquirePool();
    if (exceedsPoolSize(acquired)) {
      request.addHeader("Connection", "close");
    }
    try (Watchdog watchdog = Watchdog.arm(effectiveTimeout)) {
      try (Response response = acquired.client.execute(request.toRequest(prefix))) {
        if (response.getStatusCode() >= 300 && response.getStatusCode() != 304) {
          throw toException(
              response.getStatusCode(), response.getBody().readNBytes(MAX_ERROR_BODY_BYTES));
        }
        return reader.read(response, watchdog);
      } catch (CriException e) {
        throw e;
      } catch (IOException | RuntimeException e) {
        throw watchdog.hasFired()
            ? toTimeoutException(request, effectiveTimeout, e)
            : toTransportException(request, e);
      }
    } finally {
      release(acquired);
      telemetry.recordDockerRequest(request.operation, System.nanoTime() - start);
    }
  }

  private static CriException toTimeoutException(
      DockerRequest request, Duration timeout, Exception failure) {
    String message =
        "Docker request %s timed out after %ds%s"
            .formatted(
                request.operation,
                timeout.toSeconds(),
                request.timeout == null ? " (--runtime-request-timeout)" : "");
    return new CriException(Code.DEADLINE_EXCEEDED, message, failure);
  }

  private CriException toTransportException(DockerRequest request, Exception failure) {
    if (Thread.currentThread().isInterrupted()) {
      return new CriException(Code.CANCELLED, "the call was cancelled", failure);
    }
    Throwable cause = Throwables.getRootCause(failure);
    if (cause instanceof JacksonException) {
      // Jackson's message may quote the response, which may hold environment values.
      return new CriException(
          Code.INTERNAL, "Docker's response to " + request.operation + " is malformed");
    }
    String prefix = "Docker at %s: %s failed: ".formatted(socket, request.operation);
    if (cause instanceof IOException) {
      String reason = Objects.requireNonNullElse(cause.getMessage(), "the connection was closed");
      return new CriException(Code.UNAVAILABLE, prefix + reason + "; " + RECOVERY_HINT, failure);
    }
    return new CriException(Code.INTERNAL, prefix + cause, failure);
  }

  private static long drain(InputStream body) throws IOException {
    return body.transferTo(OutputStream.nullOutputStream());
  }

  private synchronized Pool acquirePool() {
    if (pool == null) {
      pool = new Pool();
    }
    pool.referenceCount++;
    return pool;
  }

  private synchronized boolean exceedsPoolSize(Pool acquired) {
    return acquired.referenceCount > MAX_POOLED_CONNECTIONS;
  }

  private synchronized void release(Pool acquired) {
    if (--acquired.referenceCount == 0) {
      try {
        acquired.client.close();
      } catch (IOException e) {
        throw new UncheckedIOException(e);
      }
    }
  }
}
