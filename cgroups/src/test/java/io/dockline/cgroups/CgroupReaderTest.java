package io.dockline.cgroups;

import static io.dockline.cgroups.CgroupStats.ABSENT;
import static io.dockline.cgroups.CgroupStats.UNLIMITED;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.cgroups.CgroupStats.CpuDetail;
import io.dockline.cgroups.CgroupStats.CpuLimits;
import io.dockline.cgroups.CgroupStats.Detail;
import io.dockline.cgroups.CgroupStats.DeviceIo;
import io.dockline.cgroups.CgroupStats.Memory;
import io.dockline.cgroups.CgroupStats.MemoryDetail;
import io.dockline.cgroups.CgroupStats.Stall;
import io.dockline.cgroups.CgroupStats.Usage;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Random;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class CgroupReaderTest {
  private static final long MIB = 1 << 20;

  @TempDir Path root;

  @Test
  void readerParsesRecordedV2Files() throws IOException {
    FakeHost host = FakeHost.createV2(root);
    assertThat(host.detectCgroups().getLayout()).isEqualTo(Cgroups.Layout.V2);
    try (CgroupReader reader = host.getCgroup().openReader()) {
      Usage usage = reader.readUsage();

      assertThat(usage.cpuNanos()).isEqualTo(1_551_011_000L);
      assertThat(usage.memory())
          .isEqualTo(
              new Memory(
                  22036480, 256 * MIB, 126976, 20 * MIB, 0, 0, 20 * MIB, 1193, 0, 0, 128 * MIB));
      assertThat(usage.memory().getWorkingSet()).isEqualTo(22036480 - 20 * MIB);
      assertThat(usage.memory().getAvailable()).isEqualTo(276 * MIB - 22036480);
      assertThat(usage.cpuPressure().some())
          .isEqualTo(new Stall(18.34, 3.62, 0.76, 3_016_100_000L));
      assertThat(usage.ioPressure().full()).isEqualTo(new Stall(0, 0, 0, 10_502_000));
      assertThat(reader.readDetail())
          .isEqualTo(
              new Detail(
                  new CpuDetail(785_901_000, 765_110_000, 59, 54, 4_490_944_000L, 0, 0),
                  new CpuLimits(ABSENT, 20_000, 100_000),
                  new MemoryDetail(23547904, 937984, 0, 0, 0),
                  List.of(new DeviceIo("254:0", 0, 20 * MIB, 0, 18, null)),
                  1,
                  100));
      assertThat(reader.getCgroup().listProcesses()).containsExactly(FakeHost.PID);
    }
  }

  @Test
  void readerParsesRecordedV1Files() throws IOException {
    FakeHost host = FakeHost.createHybrid(root);
    host.writeCgroupFile(
        "blkio.throttle.io_service_bytes_recursive",
        "8:0 Read 4096\n8:0 Write 8192\n8:0 Sync 1\nTotal 12288\n");
    host.writeCgroupFile(
        "blkio.throttle.io_serviced_recursive", "8:0 Read 1\n8:0 Write 2\n8:0 Total 3\nTotal 3\n");
    host.writeFile(
        "sys/fs/cgroup/unified" + host.path() + "/cpu.pressure",
        "some avg10=1.05 avg60=0.00 avg300=0.00 total=7\n");
    assertThat(host.detectCgroups().getLayout()).isEqualTo(Cgroups.Layout.HYBRID);
    try (CgroupReader reader = host.getCgroup().openReader()) {
      assertThat(reader.readUsage())
          .isEqualTo(
              new Usage(
                  424828760,
                  new Memory(
                      21655552, 256 * MIB, 135168, 20 * MIB, 0, 0, 20 * MIB, 1439, 0, 0, 128 * MIB),
                  new CgroupStats.Pressure(new Stall(1.05, 0, 0, 7000), null),
                  null,
                  null));
      assertThat(reader.readDetail())
          .isEqualTo(
              new Detail(
                  new CpuDetail(420_000_000, 0, 21, 20, 1594146011, 0, 0),
                  new CpuLimits(512, 20_000, 100_000),
                  new MemoryDetail(23097344, 315392, 0, 0, UNLIMITED),
                  List.of(new DeviceIo("8:0", 4096, 8192, 1, 2, null)),
                  1,
                  100));
    }
  }

  @Test
  void detectHandlesComountedV1ControllersBelowOuterCgroup() throws IOException {
    FakeHost host = new FakeHost(root, "/a/" + FakeHost.ID, false);
    host.writeFile(
        "proc/self/mountinfo",
        """
        30 25 0:26 /outer /sys/fs/cgroup/cpu,cpuacct rw shared:9 - cgroup cgroup rw,cpu,cpuacct
        31 25 0:27 / /run/some\\040plugin rw - cgroup2 none rw
        """);
    host.writeFile("proc/578/cgroup", "3:cpu,cpuacct:/outer" + host.path() + "/init.scope\n");
    host.writeFile("sys/fs/cgroup/cpu,cpuacct" + host.path() + "/cpuacct.usage", "42\n");

    assertThat(host.detectCgroups().getLayout()).isEqualTo(Cgroups.Layout.V1);
    assertThat(host.getCgroup().getParent().getPath()).isEqualTo("/a");
    try (CgroupReader reader = host.getCgroup().openReader()) {
      assertThat(reader.readUsage()).isEqualTo(new Usage(42, null, null, null, null));
    }
    assertThat(host.detectCgroups().findCgroupOfProcess(FakeHost.PID, "another")).isEmpty();
    assertThat(host.detectCgroups().findCgroupOfProcess(1, FakeHost.ID)).isEmpty();
  }

  @Test
  void readerReportsMissingFilesAndLimitsAsAbsent() throws IOException {
    FakeHost host = FakeHost.createV2(root);
    host.writeCgroupFile("memory.max", "max\n");
    host.writeCgroupFile("cpu.max", "max 100000\n");
    host.writeCgroupFile("io.stat", "7:0 8:0 rbytes=1 wbytes=2 rios=3 wios=4\n7:1 \n");
    Files.delete(host.getFile("memory.swap.current"));
    Files.delete(host.getFile("pids.current"));
    try (CgroupReader reader = host.getCgroup().openReader()) {
      Memory memory = reader.readUsage().memory();

      assertThat(
              List.of(
                  memory.getAvailable(),
                  memory.swap(),
                  memory.getSwapAvailable(),
                  reader.readDetail().threads()))
          .containsOnly(ABSENT);
      assertThat(reader.readDetail().cpuLimits())
          .isEqualTo(new CpuLimits(ABSENT, UNLIMITED, 100_000));
      assertThat(reader.readDetail().io()).containsExactly(new DeviceIo("8:0", 1, 2, 3, 4, null));
    }
  }

  @Test
  void readDetailParsesBurstsAndIoCostOfManyDevices() throws IOException {
    FakeHost host = FakeHost.createV2(root);
    host.writeCgroupFile("cpu.stat", "nr_bursts 3\nburst_usec 4\n");
    StringBuilder ioStat = new StringBuilder();
    for (int minor = 0; minor < 200; minor++) {
      ioStat.append("8:" + minor + " rbytes=1 wbytes=2 rios=3 wios=4 dbytes=0 dios=0");
      ioStat.append(" cost.usage=5 cost.wait=6 cost.indebt=7 cost.indelay=8\n");
    }
    host.writeCgroupFile("io.stat", ioStat.toString());
    try (CgroupReader reader = host.getCgroup().openReader()) {
      Detail detail = reader.readDetail();

      assertThat(List.of(detail.cpu().burstPeriods(), detail.cpu().burstNanos()))
          .containsExactly(3L, 4000L);
      assertThat(detail.io())
          .hasSize(200)
          .endsWith(
              new DeviceIo("8:199", 1, 2, 3, 4, new CgroupStats.IoCost(5000, 6000, 7000, 8000)));
    }
  }

  @Test
  void readUsageIsCurrentWithAndWithoutCachedDescriptors() throws IOException {
    FakeHost host = FakeHost.createV2(root);
    Cgroups cgroups = new Cgroups(root, 2);
    CgroupReader reader = cgroups.getCgroup(host.path()).openReader();
    reader.readUsage();
    host.writeCgroupFile("cpu.stat", "usage_usec 5\n");
    host.writeCgroupFile("memory.swap.current", "7\n");

    assertThat(List.of(reader.readUsage().cpuNanos(), reader.readUsage().memory().swap()))
        .containsExactly(5000L, 7L);
    assertThat(cgroups.getDescriptorPermits().availablePermits()).isZero();
    reader.close();
    assertThat(reader.readUsage().memory()).isNull();
    assertThat(cgroups.getDescriptorPermits().availablePermits()).isEqualTo(2);
  }

  @Test
  void parseValuesFindsKeysInAnyOrderAmongSimilarKeys() {
    Random random = new Random(4);
    byte[][] keys = CgroupFileParser.encodeKeys("file", "inactive_file", "absent");
    for (int round = 0; round < 2000; round++) {
      long file = random.nextLong(1L << random.nextInt(1, 62));
      long inactive = random.nextLong(1L << random.nextInt(1, 62));
      List<String> lines =
          new ArrayList<>(
              List.of(
                  "file " + file,
                  "inactive_file " + inactive,
                  "file_mapped 1",
                  "active_file 2",
                  "fil 3",
                  "anon 18446744073709551615"));
      Collections.shuffle(lines, random);

      assertThat(
              CgroupFileParser.of(String.join("\n", lines) + "\n".repeat(random.nextInt(2)))
                  .parseValues(keys))
          .containsExactly(file, inactive, ABSENT);
    }
  }

  @Test
  void parserOnRandomTextNeverThrowsOrGoesNegative() {
    Random random = new Random(4);
    String alphabet = "0199 \n=.-mfile";
    for (int round = 0; round < 5000; round++) {
      StringBuilder text = new StringBuilder();
      random
          .ints(random.nextInt(60), 0, alphabet.length())
          .forEach(i -> text.append(alphabet.charAt(i)));

      assertThat(CgroupFileParser.of(text.toString()).parseNumber()).isGreaterThanOrEqualTo(ABSENT);
      assertThat(
              CgroupFileParser.of(text.toString()).parseValues(CgroupFileParser.encodeKeys("f"))[0])
          .isGreaterThanOrEqualTo(ABSENT);
      assertThat(CgroupFileParser.of(text.toString()).parsePressure() == null)
          .isEqualTo(text.isEmpty());
    }
  }
}
