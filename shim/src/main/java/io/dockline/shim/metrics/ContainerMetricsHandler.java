package io.dockline.shim.metrics;

import static java.net.HttpURLConnection.HTTP_OK;

import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpHandler;
import io.dockline.shim.stats.MetricsPage;
import io.dockline.shim.util.SingleFlight;
import java.io.BufferedOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.util.List;
import java.util.function.Supplier;
import java.util.regex.Pattern;
import java.util.zip.Deflater;
import java.util.zip.GZIPOutputStream;

/** Serves {@code /metrics/cadvisor}. Concurrent scrapes share one read. */
final class ContainerMetricsHandler implements HttpHandler {
  private static final int BUFFER_SIZE = 32 * 1024;
  private static final int NO_BODY = -1;
  private static final int CHUNKED_BODY = 0;

  /** Finds {@code gzip} in an Accept-Encoding header, unless its weight is zero. */
  private static final Pattern ACCEPTS_GZIP =
      Pattern.compile("(?i)\\bgzip\\b(?!\\s*;\\s*q=0(\\.0*)?\\s*(,|$))");

  private final SingleFlight<MetricsPage> sharedRead;

  ContainerMetricsHandler(Supplier<MetricsPage> readPage) {
    sharedRead = new SingleFlight<>(readPage);
  }

  @Override
  public void handle(HttpExchange exchange) throws IOException {
    try (exchange) {
      exchange.getResponseHeaders().set("Content-Type", "text/plain; version=0.0.4; charset=utf-8");
      if (exchange.getRequestMethod().equals("HEAD")) {
        exchange.sendResponseHeaders(HTTP_OK, NO_BODY);
        return;
      }
      MetricsPage page = sharedRead.join();
      boolean acceptsGzip =
          exchange.getRequestHeaders().getOrDefault("Accept-Encoding", List.of()).stream()
              .anyMatch(ACCEPTS_GZIP.asPredicate());
      if (acceptsGzip) {
        exchange.getResponseHeaders().set("Content-Encoding", "gzip");
      }
      // A full node's page has several megabytes, so it is never in memory as a whole.
      exchange.sendResponseHeaders(HTTP_OK, CHUNKED_BODY);
      OutputStream body = exchange.getResponseBody();
      try (OutputStream out =
          new BufferedOutputStream(
              acceptsGzip ? new FastGzipOutputStream(body) : body, BUFFER_SIZE)) {
        page.writeText(out);
      }
    }
  }

  private static final class FastGzipOutputStream extends GZIPOutputStream {
    FastGzipOutputStream(OutputStream out) throws IOException {
      super(out, BUFFER_SIZE);
      def.setLevel(Deflater.BEST_SPEED);
    }
  }
}
