package io.dockline.shim.metrics;

import static java.net.HttpURLConnection.HTTP_BAD_METHOD;
import static java.net.HttpURLConnection.HTTP_NOT_FOUND;

import com.sun.net.httpserver.Headers;
import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpHandler;
import com.sun.net.httpserver.HttpHandlers;
import com.sun.net.httpserver.HttpServer;
import io.dockline.shim.stats.MetricsPage;
import io.dockline.shim.util.TaskExecutors;
import io.prometheus.metrics.config.PrometheusProperties;
import io.prometheus.metrics.exporter.httpserver.MetricsHandler;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.util.Map;
import java.util.Set;
import java.util.function.Supplier;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * The HTTP server of {@code --metrics-bind-addr}. The Prometheus client's own server is not used:
 * it serves one registry for every method and for every path that starts with {@code /metrics}.
 */
public final class MetricsServer {
  private static final Logger LOG = LoggerFactory.getLogger(MetricsServer.class);
  private static final int MAX_CONNECTIONS = 256;
  private static final Set<String> ALLOWED_METHODS = Set.of("GET", "HEAD");
  private static final String USAGE =
      "metrics are served by GET /metrics and GET /metrics/cadvisor\n";
  private static final HttpHandler NOT_FOUND =
      HttpHandlers.of(HTTP_NOT_FOUND, Headers.of("Content-Type", "text/plain"), USAGE);
  private static final HttpHandler METHOD_NOT_ALLOWED =
      HttpHandlers.of(
          HTTP_BAD_METHOD, Headers.of("Content-Type", "text/plain", "Allow", "GET, HEAD"), USAGE);

  private MetricsServer() {}

  /**
   * Serves {@code metrics} and the container metrics on {@code address} until the process exits.
   */
  public static void start(
      Metrics metrics, Supplier<MetricsPage> containerMetrics, InetSocketAddress address)
      throws IOException {
    // The JDK's HTTP server reads its limits only from system properties.
    System.setProperty("jdk.httpserver.maxConnections", Integer.toString(MAX_CONNECTIONS));
    System.setProperty("sun.net.httpserver.maxReqTime", "10");
    System.setProperty("sun.net.httpserver.maxRspTime", "10");
    System.setProperty("sun.net.httpserver.maxReqHeaderSize", "32768");
    System.setProperty("sun.net.httpserver.nodelay", "true");
    Map<String, HttpHandler> handlers =
        Map.of(
            "/metrics",
            // With empty properties, no IO_PROMETHEUS_* variable changes the response.
            new MetricsHandler(PrometheusProperties.builder().build(), metrics.getRegistry()),
            "/metrics/cadvisor",
            new ContainerMetricsHandler(containerMetrics));
    HttpServer server =
        HttpServer.create(address, MAX_CONNECTIONS, "/", exchange -> route(handlers, exchange));
    // Each stalled client occupies a thread, so the pool must not have a fixed size.
    server.setExecutor(TaskExecutors.BLOCKING);
    server.start();
    LOG.info(
        "serving metrics on {}, port {}", address.getHostString(), server.getAddress().getPort());
  }

  private static void route(Map<String, HttpHandler> handlers, HttpExchange exchange)
      throws IOException {
    String path = exchange.getRequestURI().getPath();
    HttpHandler handler = handlers.get(path);
    try {
      if (handler == null) {
        NOT_FOUND.handle(exchange);
      } else if (ALLOWED_METHODS.contains(exchange.getRequestMethod())) {
        handler.handle(exchange);
      } else {
        METHOD_NOT_ALLOWED.handle(exchange);
      }
    } catch (RuntimeException e) {
      // The JDK's server closes the connection, and logs the cause only at trace level.
      LOG.error("failed to serve metrics", e);
      throw e;
    }
  }
}
