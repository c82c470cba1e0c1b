package io.dockline.shim.app;

import java.util.logging.Logger;
import org.slf4j.event.Level;

/** Configures logging: one line per event, on standard error. */
public final class Logging {
  private static final String PREFIX = "org.slf4j.simpleLogger.";

  /** A strong reference: the JDK garbage-collects an unreferenced logger along with its level. */
  private static final Logger GRPC_LOGGER = Logger.getLogger("io.grpc");

  private Logging() {}

  /** Must be called before the first SLF4J logger is created. */
  public static void configure(Level level) {
    // Libraries never log below WARN: the HTTP client's debug log contains credentials.
    System.setProperty(PREFIX + "defaultLogLevel", level == Level.ERROR ? "error" : "warn");
    System.setProperty(PREFIX + "log.io.dockline", level.name());
    System.setProperty(PREFIX + "showThreadName", "false");
    System.setProperty(PREFIX + "showLogName", "false");
    if (System.getenv("JOURNAL_STREAM") == null) {
      System.setProperty(PREFIX + "showDateTime", "true");
      System.setProperty(PREFIX + "dateTimeFormat", "yyyy-MM-dd'T'HH:mm:ss.SSSXXX");
    }
    // gRPC uses java.util.logging, whose default format is two lines and a stack trace.
    System.setProperty("java.util.logging.SimpleFormatter.format", "%4$s gRPC: %5$s%n");
    // At WARNING, gRPC logs each client that disconnects during a call.
    GRPC_LOGGER.setLevel(java.util.logging.Level.SEVERE);
  }
}
