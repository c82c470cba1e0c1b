package io.dockline.test.conformance;

import static io.dockline.test.fixture.ContainerSpec.sleeper;
import static io.dockline.test.fixture.GrpcAssertions.assertFailsWith;
import static io.grpc.Status.Code.INVALID_ARGUMENT;
import static org.assertj.core.api.Assertions.assertThat;

import com.google.protobuf.Descriptors.Descriptor;
import com.google.protobuf.Descriptors.FieldDescriptor;
import com.google.protobuf.Message;
import com.google.protobuf.UnknownFieldSet;
import io.dockline.api.v1.CriProto;
import io.dockline.api.v1.UpdateContainerResourcesRequest;
import io.dockline.test.fixture.Docker;
import io.dockline.test.fixture.Node;
import io.dockline.test.fixture.NodeTest;
import io.dockline.test.fixture.Pod;
import io.dockline.test.fixture.PodContainer;
import io.dockline.test.fixture.PodSpec;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.TreeSet;
import java.util.function.Consumer;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** Classifies every request field, so that a field added to the proto is not ignored silently. */
@Tag("latest")
class RequestFieldsIT extends NodeTest {
  /** Each line is a message and its fields. A nested message has its own lines. */
  private static final Set<String> HONOURED =
      parseFieldTable(
          """
          AttachRequest container_id stdin tty stdout stderr
          AuthConfig username password auth server_address identity_token registry_token
          CDIDevice name
          Capability add_capabilities drop_capabilities
          ContainerConfig metadata image command args working_dir envs mounts devices labels
          ContainerConfig annotations log_path stdin stdin_once tty linux CDI_devices stop_signal
          ContainerFilter id state pod_sandbox_id label_selector
          ContainerMetadata name attempt
          ContainerStateValue state
          ContainerStatsFilter id pod_sandbox_id label_selector
          ContainerStatsRequest container_id
          ContainerStatusRequest container_id verbose
          CreateContainerRequest pod_sandbox_id config
          DNSConfig servers searches options
          Device container_path host_path permissions
          ExecRequest container_id cmd tty stdin stdout stderr
          ExecSyncRequest container_id cmd timeout
          HugepageLimit page_size limit
          ImageFilter image
          ImageSpec image
          ImageStatusRequest image verbose
          Int64Value value
          KeyValue key value
          LinuxContainerConfig resources security_context
          LinuxContainerResources cpu_period cpu_quota cpu_shares memory_limit_in_bytes unified
          LinuxContainerResources oom_score_adj cpuset_cpus cpuset_mems hugepage_limits
          LinuxContainerResources memory_swap_limit_in_bytes
          LinuxContainerSecurityContext capabilities privileged namespace_options selinux_options
          LinuxContainerSecurityContext run_as_user run_as_group run_as_username readonly_rootfs
          LinuxContainerSecurityContext supplemental_groups supplemental_groups_policy no_new_privs
          LinuxContainerSecurityContext masked_paths readonly_paths seccomp apparmor
          LinuxContainerSecurityContext apparmor_profile seccomp_profile_path
          LinuxPodSandboxConfig cgroup_parent security_context sysctls overhead resources
          LinuxSandboxSecurityContext namespace_options selinux_options run_as_user run_as_group
          LinuxSandboxSecurityContext readonly_rootfs supplemental_groups seccomp apparmor
          LinuxSandboxSecurityContext supplemental_groups_policy seccomp_profile_path
          ListContainerStatsRequest filter
          ListContainersRequest filter
          ListImagesRequest filter
          ListPodSandboxRequest filter
          ListPodSandboxStatsRequest filter
          Mount container_path host_path readonly selinux_relabel propagation recursive_read_only
          Mount image image_sub_path
          NamespaceOption network pid ipc target_id userns_options
          NetworkConfig pod_cidr
          PodSandboxConfig metadata hostname log_directory dns_config port_mappings labels
          PodSandboxConfig annotations linux
          PodSandboxFilter id state label_selector
          PodSandboxMetadata name uid namespace attempt
          PodSandboxStateValue state
          PodSandboxStatsFilter id label_selector
          PodSandboxStatsRequest pod_sandbox_id
          PodSandboxStatusRequest pod_sandbox_id verbose
          PortForwardRequest pod_sandbox_id port
          PortMapping protocol container_port host_port host_ip
          PullImageRequest image auth
          RemoveContainerRequest container_id
          RemoveImageRequest image
          RemovePodSandboxRequest pod_sandbox_id
          ReopenContainerLogRequest container_id
          RunPodSandboxRequest config runtime_handler
          RuntimeConfig network_config
          SELinuxOption user role type level
          SecurityProfile profile_type localhost_ref
          StartContainerRequest container_id
          StatusRequest verbose
          StopContainerRequest container_id timeout
          StopPodSandboxRequest pod_sandbox_id
          StreamContainerStatsRequest filter
          StreamContainersRequest filter
          StreamImagesRequest filter
          StreamPodSandboxStatsRequest filter
          StreamPodSandboxesRequest filter
          UpdateContainerResourcesRequest container_id linux
          UpdatePodSandboxResourcesRequest pod_sandbox_id overhead resources
          UpdateRuntimeConfigRequest runtime_config
          UserNamespace mode
          """);

  /** Rejected with the values below. With the wrapper, valid mappings and options are honoured. */
  private static final Set<String> REJECTED =
      parseFieldTable(
          """
          CheckpointContainerRequest container_id location timeout
          Mount uidMappings gidMappings mount_options
          UpdateContainerResourcesRequest windows
          UserNamespace uids gids
          """);

  /**
   * These have no effect, the first only without the wrapper; docs/support.md gives the reasons.
   */
  private static final Set<String> INFORMATIONAL =
      parseFieldTable(
          """
          Capability add_ambient_capabilities
          ContainerConfig windows
          PodSandboxConfig windows
          CreateContainerRequest sandbox_config
          ImageSpec annotations user_specified_image runtime_handler image_ref
          LinuxSandboxSecurityContext privileged
          PullImageRequest sandbox_config
          UpdateContainerResourcesRequest annotations
          VersionRequest version
          """);

  @Test
  void everyFieldIsHonouredRejectedOrInformational() {
    Set<String> reachable = new TreeSet<>();
    CriProto.getDescriptor().getServices().stream()
        .flatMap(service -> service.getMethods().stream())
        .flatMap(method -> listFieldPaths(method.getInputType()))
        .forEach(path -> reachable.add(getQualifiedName(path.getLast())));

    assertThat(Stream.of(HONOURED, REJECTED, INFORMATIONAL).flatMap(Set::stream).toList())
        .containsExactlyInAnyOrderElementsOf(reachable);
  }

  @Test
  void unsupportedFieldIsRejectedByNameInEveryRequest() {
    Pod pod = cri.runPod("fields");
    PodContainer app = pod.startContainer(sleeper("app"));
    var runtime = cri.getRuntimeService();

    assertRejections(PodSpec.named("other").buildRequest(), runtime::runPodSandbox);
    assertRejections(
        pod.buildCreateRequest(sleeper("other").mount(Node.createTempDirectory("fields"), "/data")),
        runtime::createContainer);
    assertRejections(
        UpdateContainerResourcesRequest.newBuilder().setContainerId(app.id()).build(),
        runtime::updateContainerResources);
    assertThat(Docker.listContainerIds()).containsExactlyInAnyOrder(pod.listDockerIds(app));
  }

  @Test
  void unknownFieldIsRejectedInMountAndLoggedElsewhere() {
    UnknownFieldSet unknown =
        UnknownFieldSet.newBuilder()
            .addField(99, UnknownFieldSet.Field.newBuilder().addVarint(1).build())
            .build();
    Pod pod = cri.runPod(PodSpec.named("newer").with(c -> c.setUnknownFields(unknown)));

    pod.startContainer(sleeper("app").security(s -> s.setUnknownFields(unknown)));

    assertThat(server.readLog())
        .contains(
            "PodSandboxConfig has the field numbers [99]",
            "LinuxContainerSecurityContext has the field numbers [99]");
    assertFailsWith(
        INVALID_ARGUMENT,
        () ->
            pod.createContainer(
                sleeper("mounting")
                    .mount(Node.createTempDirectory("fields"), "/data")
                    .with(c -> c.getMountsBuilder(0).setUnknownFields(unknown))),
        "config.mounts",
        "[99]");
  }

  @SuppressWarnings("unchecked")
  private static <Q extends Message> void assertRejections(Q valid, Consumer<Q> call) {
    assertThat(listFieldPaths(valid.getDescriptorForType()))
        .filteredOn(path -> REJECTED.contains(getQualifiedName(path.getLast())))
        .isNotEmpty()
        .allSatisfy(
            path -> {
              FieldDescriptor field = path.getLast();
              boolean inUserNamespace = field.getContainingType().getName().equals("UserNamespace");
              assertFailsWith(
                  INVALID_ARGUMENT,
                  () -> call.accept((Q) setFieldAtPath(valid, path)),
                  inUserNamespace ? "userns_options" : field.getName());
            });
  }

  /** Lists the path to each field of {@code message}, descending only into honoured fields. */
  private static Stream<List<FieldDescriptor>> listFieldPaths(Descriptor message) {
    List<List<FieldDescriptor>> paths = new ArrayList<>();
    for (FieldDescriptor field : message.getFields()) {
      paths.add(List.of(field));
      if (isMessage(field) && !field.isMapField() && HONOURED.contains(getQualifiedName(field))) {
        listFieldPaths(field.getMessageType())
            .forEach(rest -> paths.add(Stream.concat(Stream.of(field), rest.stream()).toList()));
      }
    }
    return paths.stream();
  }

  /** Returns {@code message} with a value at {@code path}, or nested in it if that is a message. */
  private static Message setFieldAtPath(Message message, List<FieldDescriptor> path) {
    FieldDescriptor field =
        path.isEmpty() ? message.getDescriptorForType().getFields().getFirst() : path.getFirst();
    Message.Builder builder = message.toBuilder();
    Object value =
        switch (field.getJavaType()) {
          case STRING -> "CHOWN";
          case INT -> (Object) 1;
          case LONG -> (Object) 1L;
          default -> {
            Object inner = message.getField(field);
            if (inner instanceof List<?> list) {
              inner = list.isEmpty() ? builder.newBuilderForField(field).build() : list.getFirst();
            }
            yield setFieldAtPath((Message) inner, path.stream().skip(1).toList());
          }
        };
    return builder.setField(field, field.isRepeated() ? List.of(value) : value).build();
  }

  private static boolean isMessage(FieldDescriptor field) {
    return field.getJavaType() == FieldDescriptor.JavaType.MESSAGE;
  }

  private static String getQualifiedName(FieldDescriptor field) {
    return field.getContainingType().getName() + "." + field.getName();
  }

  private static Set<String> parseFieldTable(String table) {
    return table
        .lines()
        .map(line -> List.of(line.split(" ")))
        .flatMap(words -> words.stream().skip(1).map(field -> words.getFirst() + "." + field))
        .collect(Collectors.toSet());
  }
}
