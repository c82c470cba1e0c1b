package io.dockline.shim.persistence;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.entry;

import io.dockline.api.v1.ImageSpec;
import io.dockline.shim.persistence.format.Stored;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFilePermissions;
import java.util.Arrays;
import java.util.Random;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class StateDirectoryTest {
  private static final String SANDBOX_ID = "a".repeat(64);
  private static final String CONTAINER_ID = "b".repeat(64);
  private static final int FORMAT_VERSION_INDEX = 3;

  @TempDir Path root;
  private final Random random = new Random(1);

  @Test
  void loadReturnsWrittenRecordsAndFilesAreOwnerOnly() throws IOException {
    for (int i = 0; i < 100; i++) {
      Stored pod = randomSandbox();
      Stored app = randomContainer();
      try (StateDirectory state = StateDirectory.open(root)) {
        state.write(SANDBOX_ID, pod);
        state.write(CONTAINER_ID, app);
      }
      try (StateDirectory state = StateDirectory.open(root)) {
        assertThat(state.load()).containsOnly(entry(SANDBOX_ID, pod), entry(CONTAINER_ID, app));
      }
    }
    assertThat(getPermissions(root.resolve("sandboxes"))).isEqualTo("rwx------");
    assertThat(getPermissions(getSandboxRecordFile())).isEqualTo("rw-------");
  }

  @Test
  void decodeRejectsEveryTruncationAndBitFlip() {
    byte[] encoded = RecordCodec.encode(randomSandbox());
    for (int i = 0; i < encoded.length; i++) {
      assertUnreadable(Arrays.copyOf(encoded, i));
      for (int bit = 0; bit < Byte.SIZE; bit++) {
        byte[] changed = encoded.clone();
        changed[i] ^= (byte) (1 << bit);
        assertUnreadable(changed);
      }
    }
  }

  @Test
  void loadSkipsOnlyCorruptRecord() throws IOException {
    try (StateDirectory state = StateDirectory.open(root)) {
      state.write(SANDBOX_ID, randomSandbox());
      state.write(CONTAINER_ID, randomContainer());
      Files.writeString(getSandboxRecordFile(), "\0\0\0\0\0\0\0\0\0\0\0\0");
      Files.writeString(root.resolve("sandboxes/notes.txt"), "foreign file");

      assertThat(state.load()).containsOnlyKeys(CONTAINER_ID);
      assertThat(state.listIds()).containsExactlyInAnyOrder(SANDBOX_ID, CONTAINER_ID);
    }
  }

  @Test
  void deleteRemovesTemporaryFilesAndIsIdempotent() throws IOException {
    try (StateDirectory state = StateDirectory.open(root)) {
      state.write(SANDBOX_ID, randomSandbox());
      Files.writeString(state.getSandboxDirectory(SANDBOX_ID).resolve("record.new"), "half");
      state.delete(SANDBOX_ID);
      state.delete(SANDBOX_ID);
    }
    assertThat(root.resolve("sandboxes")).isEmptyDirectory();
  }

  @Test
  void deleteRemovesNestedDirectoryWithoutFollowingSymlinks(@TempDir Path outside)
      throws IOException {
    Path outsideFile = Files.createFile(outside.resolve("file"));
    try (StateDirectory state = StateDirectory.open(root)) {
      Path nested = Files.createDirectories(state.getSandboxDirectory(SANDBOX_ID).resolve("hosts"));
      Files.createSymbolicLink(nested.resolve("link"), outside);
      state.delete(SANDBOX_ID);
    }
    assertThat(root.resolve("sandboxes")).isEmptyDirectory();
    assertThat(outsideFile).exists();
  }

  @Test
  void loadSkipsRecordThatIsLargerThanTheHeap() throws IOException {
    try (StateDirectory state = StateDirectory.open(root)) {
      state.write(SANDBOX_ID, randomSandbox());
      state.write(CONTAINER_ID, randomContainer());
      try (RandomAccessFile sparseFile =
          new RandomAccessFile(getSandboxRecordFile().toFile(), "rw")) {
        sparseFile.setLength(3L << 30);
      }

      assertThat(state.load()).containsOnlyKeys(CONTAINER_ID);
    }
  }

  @Test
  void decodeRejectsRecordWithNeitherSandboxNorContainer() throws IOException {
    byte[] unknownField = {15 << 3, 1};

    assertUnreadable(RecordCodec.encode(Stored.parseFrom(unknownField)));
  }

  @ParameterizedTest
  @ValueSource(strings = {"", "\0\0", "1\r\n", "garbage that goes on"})
  void openWithCorruptFormatFileRewritesIt(String formatFileContent) throws IOException {
    Files.writeString(root.resolve("format"), formatFileContent);
    StateDirectory.open(root).close();
    assertThat(root.resolve("format")).content().isEqualToIgnoringNewLines("2");
  }

  @Test
  void openWithNewerFormatFailsWithoutModifyingFiles() throws IOException {
    Files.writeString(root.resolve("format"), "3\n");
    assertThatThrownBy(() -> StateDirectory.open(root))
        .isInstanceOf(NewerFormatException.class)
        .hasMessageContainingAll(root.toString(), "format 3", "newer release");
    assertThat(root.toFile().list()).containsExactly("format");
    assertThat(root.resolve("format")).hasContent("3\n");
  }

  @Test
  void loadWithNewerRecordFailsWithoutModifyingIt() throws IOException {
    try (StateDirectory state = StateDirectory.open(root)) {
      state.write(SANDBOX_ID, randomSandbox());
      byte[] newer = Files.readAllBytes(getSandboxRecordFile());
      newer[FORMAT_VERSION_INDEX] = 3;
      Files.write(getSandboxRecordFile(), newer);

      assertThatThrownBy(state::load)
          .isInstanceOf(NewerFormatException.class)
          .hasMessageContainingAll(SANDBOX_ID, "format 3");
      assertThat(getSandboxRecordFile()).hasBinaryContent(newer);
    }
  }

  @Test
  void identityLabelOmitsUserAnnotationsAndMounts() throws IOException {
    Stored pod = randomSandbox();
    Stored app = randomContainer();

    Stored.Builder expectedSandbox = pod.toBuilder();
    expectedSandbox.getSandboxBuilder().clearPhase().getConfigBuilder().clearAnnotations();
    assertThat(IdentityLabel.parse(IdentityLabel.of(pod.getSandbox()), "pod"))
        .isEqualTo(expectedSandbox.build());
    Stored.Builder expectedContainer = app.toBuilder();
    expectedContainer
        .getContainerBuilder()
        .getConfigBuilder()
        .removeAnnotations("note")
        .clearMounts();
    assertThat(IdentityLabel.parse(IdentityLabel.of(app.getContainer()), "app"))
        .isEqualTo(expectedContainer.build());
  }

  @ParameterizedTest
  @ValueSource(strings = {"", "not base64!", "bm90IGEgcmVjb3JkIGF0IGFsbA=="})
  void parseWithForeignLabelThrowsIoException(String label) {
    assertThatThrownBy(() -> IdentityLabel.parse(label, "x"))
        .isExactlyInstanceOf(IOException.class);
  }

  private static void assertUnreadable(byte[] bytes) {
    assertThatThrownBy(() -> RecordCodec.decode(bytes, "x")).isInstanceOf(IOException.class);
  }

  private Stored randomSandbox() {
    Stored.Builder stored = Stored.newBuilder();
    stored
        .getSandboxBuilder()
        .setCreatedAt(random.nextLong())
        .setPhaseValue(1 + random.nextInt(4))
        .getConfigBuilder()
        .putLabels(randomText(), randomText())
        .putAnnotations("note", randomText())
        .getMetadataBuilder()
        .setName(randomText())
        .setAttempt(random.nextInt());
    return stored.build();
  }

  private Stored randomContainer() {
    Stored.Builder stored = Stored.newBuilder();
    stored
        .getContainerBuilder()
        .setSandboxId(SANDBOX_ID)
        .setLogPath(randomText())
        .getConfigBuilder()
        .putAnnotations("note", randomText())
        .putAnnotations("io.kubernetes.container.hash", randomText())
        .setImage(ImageSpec.newBuilder().setImage("busybox"))
        .addMountsBuilder()
        .setHostPath(randomText());
    return stored.build();
  }

  private String randomText() {
    int[] characters = random.ints(random.nextInt(20), 0, 0x3000).toArray();
    return new String(characters, 0, characters.length);
  }

  private Path getSandboxRecordFile() {
    return root.resolve("sandboxes").resolve(SANDBOX_ID).resolve("record");
  }

  private static String getPermissions(Path path) throws IOException {
    return PosixFilePermissions.toString(Files.getPosixFilePermissions(path));
  }
}
