package io.dockline.shim.spec;

import com.google.protobuf.ByteString;
import com.google.protobuf.Descriptors.FieldDescriptor;
import com.google.protobuf.Message;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;

/** Mutates a few fields of a message, at any depth, mostly to edge-case values. */
final class RandomMessages {
  private static final List<String> WORDS =
      List.of(
          "",
          "a",
          "/",
          "/a",
          "/b/c",
          "..",
          "a:b",
          ",",
          "=",
          " ",
          "\n",
          "\0",
          "é",
          "ALL",
          "rw",
          "s0",
          "localhost/",
          "net.ipv4.x",
          "kernel.sem",
          "vm.x",
          "conf.eth0.",
          "unconfined");
  private static final List<Long> NUMBERS =
      List.of(0L, 1L, 33L, 1000L, -1L, Long.MAX_VALUE, Long.MIN_VALUE);

  private final Random random;

  RandomMessages(long seed) {
    random = new Random(seed);
  }

  @SuppressWarnings("unchecked")
  <M extends Message> M mutate(M message) {
    Message changed = message;
    for (int i = random.nextInt(4); i >= 0; i--) {
      changed = mutateOneField(changed);
    }
    return (M) changed;
  }

  String nextText() {
    return pickRandom(WORDS) + (random.nextInt(3) == 0 ? pickRandom(WORDS) : "");
  }

  private Message mutateOneField(Message message) {
    Message.Builder builder = message.toBuilder();
    List<FieldDescriptor> fields = new ArrayList<>(message.getDescriptorForType().getFields());
    // Most validated fields are nested in these.
    List<FieldDescriptor> nestedFields =
        fields.stream().filter(f -> f.getName().matches("linux|security_context")).toList();
    FieldDescriptor field =
        pickRandom(!nestedFields.isEmpty() && random.nextBoolean() ? nestedFields : fields);
    Object value =
        switch (field.getJavaType()) {
          case STRING -> nextText();
          case BYTE_STRING -> ByteString.copyFromUtf8(nextText());
          case BOOLEAN -> random.nextBoolean();
          case INT -> (Object) pickRandom(NUMBERS).intValue();
          case ENUM -> field.getEnumType().findValueByNumberCreatingIfUnknown(random.nextInt(5));
          case MESSAGE ->
              field.isRepeated()
                  ? mutate(builder.newBuilderForField(field).build())
                  : mutateOneField((Message) message.getField(field));
          default -> pickRandom(NUMBERS);
        };
    return (field.isRepeated()
            ? builder.addRepeatedField(field, value)
            : builder.setField(field, value))
        .build();
  }

  private <T> T pickRandom(List<T> choices) {
    return choices.get(random.nextInt(choices.size()));
  }
}
