package io.dockline.streaming;

/** The client violated the protocol or exceeded a limit. Its connection is closed. */
final class ProtocolViolationException extends RuntimeException {
  private static final long serialVersionUID = 1L;

  ProtocolViolationException(String reason) {
    super(reason, null, false, false);
  }
}
