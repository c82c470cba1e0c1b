package io.dockline.shim.grpc;

import com.google.common.base.Throwables;
import io.dockline.shim.util.CriException;
import io.dockline.shim.util.CriException.Code;
import io.dockline.shim.util.RateLimitedLogger;
import io.grpc.Status;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Turns a call's failure into its gRPC status and its log line. Thread-safe. */
final class GrpcStatusMapper {
  private static final Logger LOG = LoggerFactory.getLogger(GrpcStatusMapper.class);

  /** The status is sent in a header, and clients close the connection if that is too long. */
  private static final int MAX_DESCRIPTION_LENGTH = 2000;

  private final RateLimitedLogger logger = new RateLimitedLogger(LOG);

  Status logAndMap(String method, Throwable failure) {
    if (!(failure instanceof CriException exception)) {
      LOG.error("{} failed with an internal error", method, failure);
      return Status.INTERNAL.withDescription(truncate(method + ": " + failure));
    }
    String description = truncate(exception.getMessage());
    switch (exception.code()) {
      // These occur in normal operation, and DockerHealthMonitor logs a lost connection.
      case NOT_FOUND, CANCELLED, UNIMPLEMENTED, UNAVAILABLE, FAILED_PRECONDITION ->
          LOG.debug("{}: {}", method, description);
      default -> logger.warn(method + ": " + description);
    }
    for (Throwable cause : Throwables.getCausalChain(exception)) {
      for (Throwable suppressed : cause.getSuppressed()) {
        if (suppressed instanceof CriException cleanup) {
          logger.warn(method + ": the cleanup failed too: " + truncate(cleanup.getMessage()));
        }
      }
    }
    return toStatus(exception.code()).withDescription(description);
  }

  private static Status toStatus(Code code) {
    return switch (code) {
      case NOT_FOUND -> Status.NOT_FOUND;
      case INVALID_ARGUMENT -> Status.INVALID_ARGUMENT;
      case ALREADY_EXISTS -> Status.ALREADY_EXISTS;
      case FAILED_PRECONDITION -> Status.FAILED_PRECONDITION;
      case RESOURCE_EXHAUSTED -> Status.RESOURCE_EXHAUSTED;
      case UNAVAILABLE -> Status.UNAVAILABLE;
      case DEADLINE_EXCEEDED -> Status.DEADLINE_EXCEEDED;
      case CANCELLED -> Status.CANCELLED;
      case UNIMPLEMENTED -> Status.UNIMPLEMENTED;
      // Kubelet parses the reason of a failed pull only under this code.
      case PULL_FAILED -> Status.UNKNOWN;
      case INTERNAL -> Status.INTERNAL;
    };
  }

  private static String truncate(String message) {
    return message.length() > MAX_DESCRIPTION_LENGTH
        ? message.substring(0, MAX_DESCRIPTION_LENGTH) + "..."
        : message;
  }
}
