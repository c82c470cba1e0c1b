package io.dockline.shim.spec;

import static org.assertj.core.api.Assertions.assertThat;

import com.google.protobuf.ByteString;
import io.dockline.api.v1.ContainerConfig;
import io.dockline.api.v1.DNSConfig;
import io.dockline.api.v1.LinuxContainerSecurityContext;
import io.dockline.api.v1.PodSandboxConfig;
import io.dockline.api.v1.SecurityProfile.ProfileType;
import io.dockline.shim.docker.ContainerSpec;
import io.dockline.shim.persistence.format.ContainerRecord;
import io.dockline.shim.persistence.format.SandboxRecord;
import io.dockline.shim.util.CriException;
import java.nio.file.Path;
import java.util.List;
import java.util.function.Consumer;
import java.util.function.Supplier;
import org.junit.jupiter.api.Test;

/** Every request is either rejected by field, or translated with its security settings intact. */
class TranslationPropertyTest {
  private static final int ROUNDS = 4000;
  private static final HostInfo HOST =
      new FakeHost(48, "28.5.2", List.of("seccomp", "apparmor", "selinux"));
  private static final UserDatabase USER_DATABASE =
      UserDatabase.parse("a:x:33:33::/:/bin/sh", "g:x:50:a");
  private static final String SECRET = "hunter2";
  private static final ContainerTranslator.Pod POD =
      new ContainerTranslator.Pod("pod", SandboxRecord.getDefaultInstance(), List.of(), "target");

  @Test
  void randomContainerIsRejectedOrKeepsSecuritySettings() {
    RandomMessages random = new RandomMessages(5);
    assertRejectedOrValid(
        () -> random.mutate(createValidContainer().build()), this::checkContainer);
  }

  @Test
  void randomSandboxIsRejectedOrKeepsSecuritySettings() {
    RandomMessages random = new RandomMessages(6);
    PodSandboxConfig.Builder valid = PodSandboxConfig.newBuilder();
    valid.getMetadataBuilder().setName("web").setNamespace("default").setUid("1");
    assertRejectedOrValid(() -> random.mutate(valid.build()), this::checkSandbox);
  }

  @Test
  void selinuxOptionsAndRelabellingReachDocker() {
    ContainerConfig.Builder config = createValidContainer();
    config
        .getLinuxBuilder()
        .getSecurityContextBuilder()
        .getSelinuxOptionsBuilder()
        .setType("svirt_t")
        .setLevel("s0:c1,c2");
    config.addMountsBuilder().setHostPath("/v").setContainerPath("/data").setSelinuxRelabel(true);

    ContainerSpec.HostConfig hostConfig =
        ContainerTranslator.toSpec(config.build(), POD, HOST, id -> id).hostConfig;

    assertThat(hostConfig.securityOpt).contains("label=type:svirt_t", "label=level:s0:c1,c2");
    assertThat(hostConfig.binds).containsExactly("/v:/data:rw,Z");
  }

  private void checkContainer(ContainerConfig mutated) {
    ContainerConfig.Builder builder = mutated.toBuilder();
    builder
        .getLinuxBuilder()
        .getSecurityContextBuilder()
        .getCapabilitiesBuilder()
        .addDropCapabilities("net_raw");
    ContainerConfig config = builder.build();
    ContainerTranslator.validateConfig(config);
    LinuxContainerSecurityContext requested = config.getLinux().getSecurityContext();
    ContainerSpec spec = ContainerTranslator.toSpec(config, POD, HOST, id -> id);
    ContainerRecord.Builder record =
        ContainerRecord.newBuilder().setConfig(ContainerTranslator.toStoredConfig(config, ""));
    record.getUserBuilder().setLinux(UserResolver.resolve(requested, "", USER_DATABASE));
    ContainerTranslator.applyRecord(record.build(), spec);
    String log =
        ContainerTranslator.resolveLogPath(
            PodSandboxConfig.newBuilder().setLogDirectory("/logs/pod").build(), config);

    ContainerSpec.HostConfig hostConfig = spec.hostConfig;
    assertThat(hostConfig.privileged).isEqualTo(requested.getPrivileged());
    assertThat(hostConfig.readonlyRootfs).isEqualTo(requested.getReadonlyRootfs());
    assertThat(hostConfig.securityOpt).contains("no-new-privileges=" + requested.getNoNewPrivs());
    assertThat(hostConfig.capDrop).contains("CAP_NET_RAW");
    if (!hostConfig.privileged) {
      assertThat(hostConfig.maskedPaths).isEqualTo(requested.getMaskedPathsList());
      assertThat(hostConfig.readonlyPaths).isEqualTo(requested.getReadonlyPathsList());
      if (requested.hasSeccomp()
          && requested.getSeccomp().getProfileType() != ProfileType.Unconfined) {
        assertThat(hostConfig.securityOpt).doesNotContain("seccomp=unconfined");
      }
    }
    if (requested.hasRunAsUser()) {
      assertThat(spec.user).startsWith(requested.getRunAsUser().getValue() + ":");
    }
    assertThat(record.getUser().getLinux().getSupplementalGroupsList())
        .containsAll(requested.getSupplementalGroupsList());
    assertThat(record.build().toString()).doesNotContain(SECRET);
    assertThat(log.isEmpty() || Path.of(log).normalize().startsWith("/logs/pod")).isTrue();
  }

  private void checkSandbox(PodSandboxConfig config) {
    SandboxTranslator.validateConfig(config);
    ContainerSpec spec =
        SandboxTranslator.toSpec(
            SandboxRecord.newBuilder().setConfig(config).build(),
            new SandboxTranslator.Image("pause", "65535:65535", () -> USER_DATABASE),
            HOST);

    DNSConfig dns = config.getDnsConfig();
    assertThat(PodFileText.formatResolvConf(dns).lines())
        .hasSize(
            dns.getServersCount()
                + Integer.signum(dns.getSearchesCount())
                + Integer.signum(dns.getOptionsCount()));
    assertThat(PodFileText.formatHosts(config.getHostname(), List.of("10.0.0.2")).lines())
        .hasSize(3);
    assertThat(spec.hostConfig.privileged).isFalse();
    assertThat(spec.hostConfig.sysctls.keySet()).allMatch(key -> key.matches("(net|kernel)\\..*"));
    assertThat(Sysctls.getInterfaceSysctlFiles(config).keySet())
        .allMatch(file -> file.normalize().startsWith("/proc/sys/net"));
  }

  private static <T> void assertRejectedOrValid(Supplier<T> requests, Consumer<T> check) {
    int rejectedCount = 0;
    for (int round = 0; round < ROUNDS; round++) {
      T request = requests.get();
      try {
        check.accept(request);
      } catch (CriException e) {
        rejectedCount++;
        assertThat(e.code()).isEqualTo(CriException.Code.INVALID_ARGUMENT);
        assertThat(e.getMessage()).startsWith("config.").doesNotContain(SECRET, "\n");
      } catch (AssertionError | RuntimeException e) {
        throw new AssertionError("for " + request, e);
      }
    }
    assertThat(rejectedCount).isBetween(ROUNDS / 10, ROUNDS * 9 / 10);
  }

  private static ContainerConfig.Builder createValidContainer() {
    ContainerConfig.Builder config = ContainerConfig.newBuilder().addArgs(SECRET);
    config.getMetadataBuilder().setName("app");
    config.getImageBuilder().setImage("busybox");
    config.addEnvsBuilder().setKey("TOKEN").setValue(ByteString.copyFromUtf8(SECRET));
    return config;
  }
}
