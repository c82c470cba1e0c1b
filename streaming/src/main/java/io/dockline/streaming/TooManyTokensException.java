package io.dockline.streaming;

/** A URL was not created, because the limit of unused URLs is reached. */
public final class TooManyTokensException extends Exception {
  private static final long serialVersionUID = 1L;

  TooManyTokensException(String message) {
    super(message);
  }
}
