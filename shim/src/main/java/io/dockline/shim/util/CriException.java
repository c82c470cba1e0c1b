package io.dockline.shim.util;

import com.google.errorprone.annotations.CanIgnoreReturnValue;
import java.io.IOException;
import java.nio.file.FileSystemException;
import org.jspecify.annotations.Nullable;

/** A failure that a client sees. Its message gives the action, the subject and the cause. */
public final class CriException extends RuntimeException {
  private static final long serialVersionUID = 1L;

  /** The class of failure. All but {@link #PULL_FAILED} map to the gRPC code of their name. */
  public enum Code {
    NOT_FOUND,
    INVALID_ARGUMENT,
    ALREADY_EXISTS,
    FAILED_PRECONDITION,
    RESOURCE_EXHAUSTED,
    UNAVAILABLE,
    DEADLINE_EXCEEDED,
    CANCELLED,
    UNIMPLEMENTED,
    /** Kubelet parses the start of these messages, so they get no context prefix. */
    PULL_FAILED,
    INTERNAL
  }

  private final Code code;

  public CriException(Code code, String message) {
    this(code, message, null);
  }

  public CriException(Code code, String message, @Nullable Throwable cause) {
    super(message, cause);
    this.code = code;
  }

  /** Rejects a request because of {@code field}, which is a path in the request. */
  public static CriException invalidArgument(String field, String problem) {
    return new CriException(Code.INVALID_ARGUMENT, field + ": " + problem);
  }

  public static CriException fromIoException(String action, IOException cause) {
    // Some IOExceptions carry only a path, and their class name is the reason.
    boolean lacksReason =
        cause.getMessage() == null
            || (cause instanceof FileSystemException file && file.getReason() == null);
    String reason = lacksReason ? cause.toString() : cause.getMessage();
    return new CriException(Code.INTERNAL, action + ": " + reason, cause);
  }

  public Code code() {
    return code;
  }

  /** Returns this failure with the prefix {@code action}, such as {@code start container web}. */
  public CriException withContext(String action) {
    return code == Code.PULL_FAILED
        ? this
        : new CriException(code, action + ": " + getMessage(), this);
  }

  /** Runs {@code cleanup}, and returns this failure with that of the cleanup suppressed. */
  @CanIgnoreReturnValue
  public CriException runCleanup(Runnable cleanup) {
    try {
      cleanup.run();
    } catch (RuntimeException e) {
      addSuppressed(e);
    }
    return this;
  }

  @Override
  public String getMessage() {
    return String.valueOf(super.getMessage());
  }
}
