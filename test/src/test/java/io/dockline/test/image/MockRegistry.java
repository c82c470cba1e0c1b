package io.dockline.test.image;

import static io.dockline.test.fixture.Unchecked.callUnchecked;
import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.nio.charset.StandardCharsets.UTF_8;

import io.dockline.test.fixture.Json;
import java.io.BufferedReader;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.OutputStream;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.security.MessageDigest;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.zip.Deflater;
import org.apache.commons.compress.archivers.tar.TarArchiveEntry;
import org.apache.commons.compress.archivers.tar.TarArchiveOutputStream;
import org.apache.commons.compress.compressors.gzip.GzipCompressorOutputStream;
import org.apache.commons.compress.compressors.gzip.GzipParameters;

/**
 * A plain-HTTP registry on loopback, whose layer downloads can be throttled, stalled or corrupt.
 */
final class MockRegistry implements AutoCloseable {
  static final String ACCESS_TOKEN = "the-access-token";
  static final String REFRESH_TOKEN = "the-refresh-token";

  private static final String MEDIA_TYPE_PREFIX = "application/vnd.docker.";
  private static final String MANIFEST_MEDIA_TYPE =
      MEDIA_TYPE_PREFIX + "distribution.manifest.v2+json";
  private static final int TLS_HANDSHAKE = 0x16;
  private static final int THROTTLED_CHUNK_COUNT = 40;

  /** The containerd store reports progress by the MiB. */
  private static final int THROTTLED_LAYER_BYTES = 10 << 20;

  /** How a layer is sent. THROTTLED takes 6 s. STALL affects only the first download. */
  enum TransferMode {
    FAST,
    THROTTLED,
    STALL,
    CORRUPT
  }

  /** An image's name with its tag, and with its digest. */
  record PushedImage(String taggedName, String digestName) {}

  private record Content(byte[] bytes, TransferMode mode) {}

  private final ServerSocket listener =
      callUnchecked(() -> new ServerSocket(0, 50, InetAddress.getByName("127.0.0.1")));
  private final Map<String, Content> contents = new ConcurrentHashMap<>();
  private final AtomicBoolean stalled = new AtomicBoolean();
  private final AtomicInteger throttledDownloadCount = new AtomicInteger();
  private volatile boolean requiresToken;

  MockRegistry() {
    Thread.startVirtualThread(this::acceptConnections);
  }

  String getHost() {
    return "127.0.0.1:" + listener.getLocalPort();
  }

  boolean hasStalled() {
    return stalled.get();
  }

  /** Requires a bearer token from now on. A 401 response quotes the token that was sent. */
  void requireToken() {
    requiresToken = true;
  }

  /** The number of {@link TransferMode#THROTTLED} downloads that have started. */
  int getThrottledDownloadCount() {
    return throttledDownloadCount.get();
  }

  /** Points {@code REPOSITORY:1} at a new image with one layer of random data. */
  PushedImage push(String repository, TransferMode mode) {
    byte[] data = new byte[mode == TransferMode.THROTTLED ? THROTTLED_LAYER_BYTES : 256 << 10];
    new Random().nextBytes(data);
    return push(
        repository,
        mode,
        createTar("data", data, 1),
        Deflater.BEST_SPEED,
        Map.of("User", "12:34", "Cmd", List.of("/none")));
  }

  /** Points {@code REPOSITORY:1} at an image whose one layer is {@code tar}. */
  PushedImage push(
      String repository,
      TransferMode mode,
      byte[] tar,
      int compressionLevel,
      Map<String, Object> imageConfig) {
    byte[] layer = callUnchecked(() -> gzip(tar, compressionLevel));
    byte[] config =
        """
        {"architecture": "%s", "os": "linux", "config": %s,
         "rootfs": {"type": "layers", "diff_ids": ["%s"]}}
        """
            .formatted(
                System.getProperty("os.arch").equals("aarch64") ? "arm64" : "amd64",
                Json.write(imageConfig),
                computeDigest(tar))
            .getBytes(UTF_8);
    byte[] manifest =
        "{\"schemaVersion\": 2, \"mediaType\": \"%s\", \"config\": %s, \"layers\": [%s]}"
            .formatted(
                MANIFEST_MEDIA_TYPE,
                addBlob(repository, "container.image.v1+json", config, TransferMode.FAST),
                addBlob(repository, "image.rootfs.diff.tar.gzip", layer, mode))
            .getBytes(UTF_8);
    for (String version : new String[] {"1", computeDigest(manifest)}) {
      contents.put(
          "/v2/" + repository + "/manifests/" + version, new Content(manifest, TransferMode.FAST));
    }
    String name = getHost() + "/" + repository;
    return new PushedImage(name + ":1", name + "@" + computeDigest(manifest));
  }

  private String addBlob(String repository, String type, byte[] bytes, TransferMode mode) {
    contents.put("/v2/" + repository + "/blobs/" + computeDigest(bytes), new Content(bytes, mode));
    return "{\"mediaType\": \"%s\", \"size\": %d, \"digest\": \"%s\"}"
        .formatted(MEDIA_TYPE_PREFIX + type, bytes.length, computeDigest(bytes));
  }

  /** Returns an archive in which the file {@code name} is repeated {@code entryCount} times. */
  static byte[] createTar(String name, byte[] data, int entryCount) {
    return callUnchecked(
        () -> {
          ByteArrayOutputStream bytes = new ByteArrayOutputStream();
          try (TarArchiveOutputStream tar = new TarArchiveOutputStream(bytes)) {
            TarArchiveEntry entry = new TarArchiveEntry(name);
            entry.setSize(data.length);
            for (int i = 0; i < entryCount; i++) {
              tar.putArchiveEntry(entry);
              tar.write(data);
              tar.closeArchiveEntry();
            }
          }
          return bytes.toByteArray();
        });
  }

  private static byte[] gzip(byte[] data, int compressionLevel) throws IOException {
    ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    GzipParameters parameters = new GzipParameters();
    parameters.setCompressionLevel(compressionLevel);
    try (OutputStream out = new GzipCompressorOutputStream(bytes, parameters)) {
      out.write(data);
    }
    return bytes.toByteArray();
  }

  private static String computeDigest(byte[] bytes) {
    MessageDigest hash = callUnchecked(() -> MessageDigest.getInstance("SHA-256"));
    return "sha256:" + HexFormat.of().formatHex(hash.digest(bytes));
  }

  private void acceptConnections() {
    try {
      while (true) {
        Socket client = listener.accept();
        Thread.startVirtualThread(() -> serveConnection(client));
      }
    } catch (IOException _) {
      // The listener was closed.
    }
  }

  private void serveConnection(Socket client) {
    try (client) {
      BufferedReader in =
          new BufferedReader(new InputStreamReader(client.getInputStream(), ISO_8859_1));
      OutputStream out = client.getOutputStream();
      in.mark(1);
      if (in.read() == TLS_HANDSHAKE) {
        // This response makes Docker fall back to plain HTTP.
        writeJsonResponse(out, 400, "", "{}");
        return;
      }
      in.reset();
      String[] request = in.readLine().split("[ ?]", -1);
      Map<String, String> headers = new HashMap<>();
      for (String line = in.readLine(); !line.isEmpty(); line = in.readLine()) {
        String[] header = line.split(": ?", 2);
        headers.put(header[0].toLowerCase(Locale.ROOT), header[1]);
      }
      handleRequest(request[0], request[1], headers, in, out);
    } catch (IOException | InterruptedException _) {
      // Docker closed the connection.
    }
  }

  private void handleRequest(
      String method, String path, Map<String, String> headers, BufferedReader in, OutputStream out)
      throws IOException, InterruptedException {
    String authorization = headers.getOrDefault("authorization", "");
    Content content = contents.get(path);
    if (path.equals("/token")) {
      StringBuilder form = new StringBuilder();
      while (form.length() < Integer.parseInt(headers.getOrDefault("content-length", "0"))) {
        form.append((char) in.read());
      }
      String token = form.indexOf("refresh_token=" + REFRESH_TOKEN) < 0 ? "guest" : ACCESS_TOKEN;
      writeJsonResponse(out, 200, "", "{\"access_token\": \"" + token + "\"}");
    } else if (requiresToken && !authorization.equals("Bearer " + ACCESS_TOKEN)) {
      writeJsonResponse(
          out,
          401,
          "WWW-Authenticate: Bearer realm=\"http://" + getHost() + "/token\",service=\"mock\"\r\n",
          "{\"errors\": [{\"code\": \"UNAUTHORIZED\", \"message\": \"" + authorization + "\"}]}");
    } else if (content == null) {
      writeJsonResponse(out, path.equals("/v2/") ? 200 : 404, "", "{}");
    } else if (headers.containsKey("range")) {
      int length = content.bytes.length;
      int from = Integer.parseInt(headers.get("range").replaceAll("\\D", ""));
      String range = "Content-Range: bytes %d-%d/%d\r\n".formatted(from, length - 1, length);
      writeHeaders(out, 206, range, "application/octet-stream", length - from);
      out.write(content.bytes, from, length - from);
    } else {
      String type = path.contains("/manifests/") ? MANIFEST_MEDIA_TYPE : "application/octet-stream";
      String digest = "Docker-Content-Digest: " + computeDigest(content.bytes) + "\r\n";
      writeHeaders(out, 200, digest, type, content.bytes.length);
      if (method.equals("GET")) {
        writeBody(content, in, out);
      }
    }
  }

  private void writeBody(Content content, BufferedReader in, OutputStream out)
      throws IOException, InterruptedException {
    byte[] bytes = content.bytes;
    switch (content.mode) {
      case FAST -> out.write(bytes);
      case CORRUPT -> out.write(new byte[bytes.length]);
      case THROTTLED -> {
        throttledDownloadCount.incrementAndGet();
        int chunkSize = Math.ceilDiv(bytes.length, THROTTLED_CHUNK_COUNT);
        for (int sent = 0; sent < bytes.length; sent += chunkSize) {
          out.write(bytes, sent, Math.min(chunkSize, bytes.length - sent));
          Thread.sleep(150);
        }
      }
      case STALL -> {
        if (stalled.getAndSet(true)) {
          out.write(bytes);
        } else {
          out.write(bytes, 0, bytes.length / 2);
          in.read();
        }
      }
    }
  }

  private static void writeJsonResponse(OutputStream out, int status, String headers, String json)
      throws IOException {
    writeHeaders(out, status, headers, "application/json", json.length());
    out.write(json.getBytes(UTF_8));
  }

  private static void writeHeaders(
      OutputStream out, int status, String headers, String type, int length) throws IOException {
    out.write(
        "HTTP/1.1 %d -\r\n%sContent-Type: %s\r\nContent-Length: %d\r\nConnection: close\r\n\r\n"
            .formatted(status, headers, type, length)
            .getBytes(UTF_8));
  }

  @Override
  public void close() throws IOException {
    listener.close();
  }
}
