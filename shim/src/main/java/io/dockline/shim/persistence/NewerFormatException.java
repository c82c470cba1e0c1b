package io.dockline.shim.persistence;

import java.io.IOException;

/** Stored state was written in a newer format, which this release must not modify. */
public final class NewerFormatException extends IOException {
  private static final long serialVersionUID = 1L;

  NewerFormatException(String subject, int format) {
    super(
        "%s is in format %d, and this dockline reads up to format %d; install the newer release"
            .formatted(subject, format, RecordCodec.FORMAT_VERSION));
  }
}
