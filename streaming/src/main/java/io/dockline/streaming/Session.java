package io.dockline.streaming;

/** Handles the streams of one connection, independently of its {@link Transport}. */
interface Session {
  /**
   * Accepts a new stream, and returns its listener.
   *
   * @throws BadInputException if {@code headers} are invalid for this session
   */
  MultiplexedStream.Listener onStreamOpened(
      MultiplexedStream stream, MultiplexedStream.Headers headers);

  /** All available input has been read, so queued writes should be flushed. */
  void onReadComplete();

  void onWritabilityChanged(boolean writable);

  /** The connection is closed. No call follows this one. */
  void onClosed();
}
