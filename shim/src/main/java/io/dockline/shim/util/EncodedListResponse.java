package io.dockline.shim.util;

import com.google.protobuf.ByteString;
import com.google.protobuf.CodedOutputStream;
import com.google.protobuf.MessageLite;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * The response of a list RPC, as encoded items. Every CRI list response, unary or streamed, is its
 * items repeated in field 1. Immutable, so a cached one is sent again without encoding.
 */
public final class EncodedListResponse {
  /** No items, which on the wire is any empty message. */
  public static final EncodedListResponse EMPTY = new EncodedListResponse(List.of());

  private static final int ITEMS_FIELD = 1;

  private final List<ByteString> items;
  private volatile byte @Nullable [] bytes;

  /** Takes ownership of {@code items}, which are encoded messages. */
  public EncodedListResponse(List<ByteString> items) {
    this.items = items;
  }

  public static EncodedListResponse of(List<? extends MessageLite> messages) {
    return new EncodedListResponse(messages.stream().map(MessageLite::toByteString).toList());
  }

  /** Returns all items as one message. The caller must not modify the array. */
  public byte[] getBytes() {
    byte[] response = bytes;
    if (response == null) {
      response = encode(items);
      bytes = response;
    }
    return response;
  }

  /** Returns the items in batches of about {@code maxBytes}; no batch if there are no items. */
  public List<EncodedListResponse> splitIntoBatches(int maxBytes) {
    List<EncodedListResponse> batches = new ArrayList<>();
    int first = 0;
    int size = 0;
    for (int i = 0; i < items.size(); i++) {
      size += items.get(i).size();
      if (size >= maxBytes || i == items.size() - 1) {
        batches.add(new EncodedListResponse(items.subList(first, i + 1)));
        first = i + 1;
        size = 0;
      }
    }
    return batches;
  }

  private static byte[] encode(List<ByteString> items) {
    int size = 0;
    for (ByteString item : items) {
      size += CodedOutputStream.computeBytesSize(ITEMS_FIELD, item);
    }
    byte[] response = new byte[size];
    CodedOutputStream out = CodedOutputStream.newInstance(response);
    try {
      for (ByteString item : items) {
        out.writeBytes(ITEMS_FIELD, item);
      }
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
    return response;
  }
}
