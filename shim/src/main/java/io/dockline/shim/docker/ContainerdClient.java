package io.dockline.shim.docker;

import com.google.common.base.Suppliers;
import com.google.errorprone.annotations.concurrent.GuardedBy;
import com.google.protobuf.Message;
import io.dockline.shim.docker.containerd.BlobInfoRequest;
import io.dockline.shim.docker.containerd.BlobInfoResponse;
import io.dockline.shim.docker.containerd.ListBlobsRequest;
import io.dockline.shim.docker.containerd.ListBlobsResponse;
import io.dockline.shim.docker.containerd.ListSnapshotsRequest;
import io.dockline.shim.docker.containerd.ListSnapshotsResponse;
import io.dockline.shim.docker.containerd.Snapshot;
import io.dockline.shim.docker.containerd.SnapshotMount;
import io.dockline.shim.docker.containerd.SnapshotMountsRequest;
import io.dockline.shim.docker.containerd.SnapshotMountsResponse;
import io.dockline.shim.util.CriException;
import io.dockline.shim.util.CriException.Code;
import io.grpc.CallOptions;
import io.grpc.ManagedChannel;
import io.grpc.Metadata;
import io.grpc.MethodDescriptor;
import io.grpc.Status;
import io.grpc.StatusRuntimeException;
import io.grpc.netty.NettyChannelBuilder;
import io.grpc.protobuf.ProtoUtils;
import io.grpc.stub.ClientCalls;
import io.grpc.stub.MetadataUtils;
import io.netty.channel.ChannelOption;
import io.netty.channel.EventLoopGroup;
import io.netty.channel.MultiThreadIoEventLoopGroup;
import io.netty.channel.epoll.EpollDomainSocketChannel;
import io.netty.channel.epoll.EpollIoHandler;
import io.netty.channel.unix.DomainSocketAddress;
import io.netty.util.concurrent.DefaultThreadFactory;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * Read-only queries to the containerd that holds Docker's containerd image store, for metadata that
 * Docker's API does not expose. Connects on first use. Thread-safe.
 */
public final class ContainerdClient {
  public static final String SNAPSHOTTER_PLUGIN = "io.containerd.snapshotter.v1";

  private static final Duration REQUEST_TIMEOUT = Duration.ofSeconds(10);
  private static final String DISTRIBUTION_SOURCE_LABEL = "containerd.io/distribution.source.";
  private static final String UPPER_DIRECTORY_OPTION = "upperdir=";
  private static final Path MANAGED_SOCKET = Path.of("/run/docker/containerd/containerd.sock");
  private static final Path SYSTEM_SOCKET = Path.of("/run/containerd/containerd.sock");
  private static final Supplier<EventLoopGroup> EVENT_LOOP =
      Suppliers.memoize(
          () ->
              new MultiThreadIoEventLoopGroup(
                  1, new DefaultThreadFactory("containerd", true), EpollIoHandler.newFactory()));

  /** The part of Docker's info that locates containerd, from API 1.46. */
  record Info(@Nullable Endpoint containerd) {}

  record Endpoint(String address, Namespaces namespaces) {}

  record Namespaces(String containers) {}

  private final DockerClient docker;

  @GuardedBy("this")
  private @Nullable ManagedChannel channel;

  public ContainerdClient(DockerClient docker) {
    this.docker = docker;
  }

  /** Whether {@code engine} uses the containerd image store, as opposed to the classic store. */
  public static boolean isImageStoreOf(EngineInfo engine) {
    return engine.driverStatus().contains(List.of("driver-type", SNAPSHOTTER_PLUGIN));
  }

  public Path getSocketPath() {
    return Path.of(findEndpoint().address());
  }

  /**
   * Whether the blob {@code digest} was pulled from or pushed to a registry. Docker derives the
   * {@code Identity} of API 1.53 from the same label:
   * https://github.com/moby/moby/blob/docker-v29.7.2/daemon/containerd/image_identity.go
   */
  public boolean hasDistributionSource(String digest) {
    return call(
            "content.v1.Content/Info",
            BlobInfoRequest.newBuilder().setDigest(digest).build(),
            BlobInfoResponse.getDefaultInstance())
        .stream()
        .flatMap(response -> response.getBlob().getLabelsMap().keySet().stream())
        .anyMatch(label -> label.startsWith(DISTRIBUTION_SOURCE_LABEL));
  }

  /** Whether a completely downloaded blob has a digest that starts with {@code hexPrefix}. */
  public boolean hasBlob(String hexPrefix) {
    return call(
            "content.v1.Content/List",
            ListBlobsRequest.newBuilder().addFilters("digest~=\":" + hexPrefix + '"').build(),
            ListBlobsResponse.getDefaultInstance())
        .stream()
        .anyMatch(response -> response.getBlobsCount() > 0);
  }

  /** Returns the keys of the writable snapshots: container layers, and layers being unpacked. */
  public List<String> listActiveSnapshots(String snapshotter) {
    return call(
            "snapshots.v1.Snapshots/List",
            ListSnapshotsRequest.newBuilder()
                .setSnapshotter(snapshotter)
                .addFilters("kind==active")
                .build(),
            ListSnapshotsResponse.getDefaultInstance())
        .stream()
        .flatMap(response -> response.getSnapshotsList().stream())
        .map(Snapshot::getKey)
        .toList();
  }

  /**
   * Returns the directories that receive the writes to snapshot {@code key}; none if it is gone.
   */
  public List<Path> getWritableDirectories(String snapshotter, String key) {
    return call(
            "snapshots.v1.Snapshots/Mounts",
            SnapshotMountsRequest.newBuilder().setSnapshotter(snapshotter).setKey(key).build(),
            SnapshotMountsResponse.getDefaultInstance())
        .stream()
        .flatMap(response -> response.getMountsList().stream())
        .map(ContainerdClient::getWritableDirectory)
        .toList();
  }

  private static Path getWritableDirectory(SnapshotMount mount) {
    return Path.of(
        mount.getOptionsList().stream()
            .filter(option -> option.startsWith(UPPER_DIRECTORY_OPTION))
            .map(option -> option.substring(UPPER_DIRECTORY_OPTION.length()))
            .findAny()
            .orElse(mount.getSource()));
  }

  /** Returns the responses of a unary or server-streaming call; none for NOT_FOUND. */
  private <T extends Message> List<T> call(String methodName, Message request, T prototype) {
    MethodDescriptor<Message, T> method =
        MethodDescriptor.newBuilder(
                ProtoUtils.marshaller(request.getDefaultInstanceForType()),
                ProtoUtils.marshaller(prototype))
            .setType(MethodDescriptor.MethodType.SERVER_STREAMING)
            .setFullMethodName("containerd.services." + methodName)
            .build();
    List<T> responses = new ArrayList<>();
    try {
      ClientCalls.blockingServerStreamingCall(
              getChannel(), method, CallOptions.DEFAULT.withDeadlineAfter(REQUEST_TIMEOUT), request)
          .forEachRemaining(responses::add);
    } catch (StatusRuntimeException e) {
      if (e.getStatus().getCode() != Status.Code.NOT_FOUND) {
        closeChannel();
        throw new CriException(
            Code.INTERNAL, "containerd request " + methodName + " failed: " + e.getMessage(), e);
      }
    }
    return responses;
  }

  private synchronized ManagedChannel getChannel() {
    if (channel == null) {
      Endpoint endpoint = findEndpoint();
      Metadata headers = new Metadata();
      headers.put(
          Metadata.Key.of("containerd-namespace", Metadata.ASCII_STRING_MARSHALLER),
          endpoint.namespaces().containers());
      channel =
          NettyChannelBuilder.forAddress(new DomainSocketAddress(endpoint.address()))
              .channelType(EpollDomainSocketChannel.class, DomainSocketAddress.class)
              .eventLoopGroup(EVENT_LOOP.get())
              .withOption(ChannelOption.SO_KEEPALIVE, null)
              .overrideAuthority("localhost")
              .usePlaintext()
              .intercept(MetadataUtils.newAttachHeadersInterceptor(headers))
              .build();
    }
    return channel;
  }

  /** Makes the next call locate containerd again, and skip gRPC's reconnect backoff. */
  private synchronized void closeChannel() {
    if (channel != null) {
      channel.shutdown();
      channel = null;
    }
  }

  private Endpoint findEndpoint() {
    Endpoint reported = docker.readJson(DockerRequest.get("info", "/info"), Info.class).containerd;
    if (reported != null) {
      return reported;
    }
    Path socket = Files.exists(MANAGED_SOCKET) ? MANAGED_SOCKET : SYSTEM_SOCKET;
    return new Endpoint(socket.toString(), new Namespaces("moby"));
  }
}
