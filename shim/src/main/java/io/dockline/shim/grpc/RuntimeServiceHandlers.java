package io.dockline.shim.grpc;

import io.dockline.api.v1.ContainerEventResponse;
import io.dockline.api.v1.ContainerStatsResponse;
import io.dockline.api.v1.ContainerStatusRequest;
import io.dockline.api.v1.ExecSyncRequest;
import io.dockline.api.v1.ExecSyncResponse;
import io.dockline.api.v1.GetEventsRequest;
import io.dockline.api.v1.PodSandboxStatsResponse;
import io.dockline.api.v1.RuntimeServiceGrpc;
import io.dockline.shim.container.ContainerService;
import io.dockline.shim.events.EventService;
import io.dockline.shim.exec.ExecSyncService;
import io.dockline.shim.exec.StreamingService;
import io.dockline.shim.grpc.CallDispatcher.Mode;
import io.dockline.shim.resources.ResourceService;
import io.dockline.shim.runtime.RuntimeInfoService;
import io.dockline.shim.sandbox.SandboxService;
import io.dockline.shim.stats.StatsService;
import io.dockline.shim.util.CriException;
import io.dockline.shim.util.CriException.Code;
import io.dockline.shim.util.EncodedListResponse;
import io.grpc.MethodDescriptor;

/** Binds each RPC of CRI's {@code RuntimeService} to the service method of the same name. */
public record RuntimeServiceHandlers(
    RuntimeInfoService runtimeInfo,
    SandboxService sandboxes,
    ContainerService containers,
    ResourceService resources,
    ExecSyncService execSync,
    StreamingService streams,
    StatsService stats,
    EventService events) {

  public void register(MethodRegistry methods) {
    registerRuntimeInfo(methods);
    registerSandboxes(methods);
    registerContainers(methods);
    registerExec(methods);
    registerStats(methods);
  }

  private void registerRuntimeInfo(MethodRegistry methods) {
    methods.addUnary(
        Mode.INLINE, RuntimeServiceGrpc.getVersionMethod(), _ -> runtimeInfo.version());
    methods.addUnary(Mode.BLOCKING, RuntimeServiceGrpc.getStatusMethod(), runtimeInfo::status);
    methods.addUnary(
        Mode.INLINE, RuntimeServiceGrpc.getRuntimeConfigMethod(), _ -> runtimeInfo.runtimeConfig());
    methods.addCommand(
        RuntimeServiceGrpc.getUpdateRuntimeConfigMethod(), runtimeInfo::updateRuntimeConfig);
  }

  private void registerSandboxes(MethodRegistry methods) {
    methods.addUnary(
        Mode.BLOCKING, RuntimeServiceGrpc.getRunPodSandboxMethod(), sandboxes::runPodSandbox);
    methods.addCommand(
        RuntimeServiceGrpc.getStopPodSandboxMethod(),
        request -> sandboxes.stopPodSandbox(request.getPodSandboxId()));
    methods.addCommand(
        RuntimeServiceGrpc.getRemovePodSandboxMethod(),
        request -> sandboxes.removePodSandbox(request.getPodSandboxId()));
    methods.addUnary(
        Mode.INLINE, RuntimeServiceGrpc.getPodSandboxStatusMethod(), sandboxes::podSandboxStatus);
    methods.addList(
        Mode.INLINE,
        RuntimeServiceGrpc.getListPodSandboxMethod(),
        request -> sandboxes.listPodSandbox(request.getFilter()));
    methods.addStreamingList(
        RuntimeServiceGrpc.getStreamPodSandboxesMethod(),
        request -> sandboxes.listPodSandbox(request.getFilter()));
    methods.addCommand(
        RuntimeServiceGrpc.getUpdatePodSandboxResourcesMethod(),
        resources::updatePodSandboxResources);
  }

  private void registerContainers(MethodRegistry methods) {
    methods.addUnary(
        Mode.BLOCKING, RuntimeServiceGrpc.getCreateContainerMethod(), containers::createContainer);
    methods.addCommand(
        RuntimeServiceGrpc.getStartContainerMethod(),
        request -> containers.startContainer(request.getContainerId()));
    methods.addCommand(
        RuntimeServiceGrpc.getStopContainerMethod(),
        request -> containers.stopContainer(request.getContainerId(), request.getTimeout()));
    methods.addCommand(
        RuntimeServiceGrpc.getRemoveContainerMethod(),
        request -> containers.removeContainer(request.getContainerId()));
    methods.addCommand(
        RuntimeServiceGrpc.getReopenContainerLogMethod(),
        request -> containers.reopenContainerLog(request.getContainerId()));
    methods.addInlineUnless(
        ContainerStatusRequest::getVerbose,
        RuntimeServiceGrpc.getContainerStatusMethod(),
        containers::containerStatus);
    methods.addList(
        Mode.INLINE,
        RuntimeServiceGrpc.getListContainersMethod(),
        request -> containers.listContainers(request.getFilter()));
    methods.addStreamingList(
        RuntimeServiceGrpc.getStreamContainersMethod(),
        request -> containers.listContainers(request.getFilter()));
    methods.addCommand(
        RuntimeServiceGrpc.getUpdateContainerResourcesMethod(),
        resources::updateContainerResources);
    methods.addCommand(
        RuntimeServiceGrpc.getCheckpointContainerMethod(),
        _ -> {
          throw new CriException(
              Code.UNIMPLEMENTED, "Docker cannot write a CRI checkpoint archive");
        });
    MethodDescriptor<GetEventsRequest, ContainerEventResponse> getEvents =
        RuntimeServiceGrpc.getGetContainerEventsMethod();
    methods.add(
        Mode.UNBOUNDED_STREAM,
        getEvents,
        (_, writer) ->
            events.getContainerEvents(
                event -> writer.sendWhenReady(getEvents.streamResponse(event))));
  }

  private void registerExec(MethodRegistry methods) {
    // Identical to a unary method on the wire; see ResponseWriter.sendAndAwaitWrite.
    MethodDescriptor<ExecSyncRequest, ExecSyncResponse> execSyncMethod =
        RuntimeServiceGrpc.getExecSyncMethod().toBuilder()
            .setType(MethodDescriptor.MethodType.SERVER_STREAMING)
            .build();
    methods.add(
        Mode.CANCELLABLE,
        execSyncMethod,
        (request, writer) ->
            execSync.execSync(
                request,
                (response, shouldAbort) ->
                    writer.sendAndAwaitWrite(
                        execSyncMethod.streamResponse(response), shouldAbort)));
    methods.addUnary(Mode.INLINE, RuntimeServiceGrpc.getExecMethod(), streams::exec);
    methods.addUnary(Mode.INLINE, RuntimeServiceGrpc.getAttachMethod(), streams::attach);
    methods.addUnary(Mode.INLINE, RuntimeServiceGrpc.getPortForwardMethod(), streams::portForward);
  }

  private void registerStats(MethodRegistry methods) {
    methods.addUnary(
        Mode.BLOCKING,
        RuntimeServiceGrpc.getContainerStatsMethod(),
        request ->
            ContainerStatsResponse.newBuilder()
                .setStats(stats.containerStats(request.getContainerId()))
                .build());
    methods.addList(
        Mode.BLOCKING,
        RuntimeServiceGrpc.getListContainerStatsMethod(),
        request -> stats.listContainerStats(request.getFilter()));
    methods.addStreamingList(
        RuntimeServiceGrpc.getStreamContainerStatsMethod(),
        request -> stats.listContainerStats(request.getFilter()));
    methods.addUnary(
        Mode.BLOCKING,
        RuntimeServiceGrpc.getPodSandboxStatsMethod(),
        request ->
            PodSandboxStatsResponse.newBuilder()
                .setStats(stats.podSandboxStats(request.getPodSandboxId()))
                .build());
    methods.addList(
        Mode.BLOCKING,
        RuntimeServiceGrpc.getListPodSandboxStatsMethod(),
        request -> stats.listPodSandboxStats(request.getFilter()));
    methods.addStreamingList(
        RuntimeServiceGrpc.getStreamPodSandboxStatsMethod(),
        request -> stats.listPodSandboxStats(request.getFilter()));
    methods.addList(
        Mode.INLINE,
        RuntimeServiceGrpc.getListMetricDescriptorsMethod(),
        _ -> EncodedListResponse.of(stats.listMetricDescriptors()));
    methods.addList(
        Mode.BLOCKING,
        RuntimeServiceGrpc.getListPodSandboxMetricsMethod(),
        _ -> stats.listPodSandboxMetrics());
    methods.addStreamingList(
        RuntimeServiceGrpc.getStreamPodSandboxMetricsMethod(), _ -> stats.listPodSandboxMetrics());
  }
}
