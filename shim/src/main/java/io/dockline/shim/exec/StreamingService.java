package io.dockline.shim.exec;

import io.dockline.api.v1.AttachRequest;
import io.dockline.api.v1.AttachResponse;
import io.dockline.api.v1.ExecRequest;
import io.dockline.api.v1.ExecResponse;
import io.dockline.api.v1.PortForwardRequest;
import io.dockline.api.v1.PortForwardResponse;
import io.dockline.shim.docker.AttachApi;
import io.dockline.shim.linux.NetworkNamespaces;
import io.dockline.shim.state.Container;
import io.dockline.shim.state.Sandbox;
import io.dockline.shim.state.StateStore;
import io.dockline.shim.util.CriException;
import io.dockline.shim.util.CriException.Code;
import io.dockline.shim.util.TaskExecutors;
import io.dockline.streaming.Command;
import io.dockline.streaming.NetworkNamespaceExecutor;
import io.dockline.streaming.Stdio;
import io.dockline.streaming.StreamingServer;
import io.dockline.streaming.TooManyTokensException;
import java.io.IOException;
import java.nio.file.Path;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.function.Supplier;

/** The Exec, Attach and PortForward RPCs, each of which responds with a URL. Thread-safe. */
public final class StreamingService {
  private interface UrlFactory {
    String createUrl() throws TooManyTokensException;
  }

  private final StateStore store;
  private final ExecLauncher launcher;
  private final AttachApi docker;
  private final StreamingServer server;

  public StreamingService(
      StateStore store, ExecLauncher launcher, AttachApi docker, StreamingServer server) {
    this.store = store;
    this.launcher = launcher;
    this.docker = docker;
    this.server = server;
  }

  public ExecResponse exec(ExecRequest request) {
    Stdio stdio =
        new Stdio(request.getStdin(), request.getStdout(), request.getStderr(), request.getTty());
    ExecRequestValidator.validateStdio(stdio);
    ExecRequestValidator.validateCommand(request.getCmdList());
    Container container = launcher.getRunningContainerOrThrow(request.getContainerId());
    Command command = ExecRelay.createCommand(launcher, container, request.getCmdList(), stdio);
    String url =
        createUrl(
            "exec in " + container, () -> server.createExecUrl("in " + container, stdio, command));
    return ExecResponse.newBuilder().setUrl(url).build();
  }

  public AttachResponse attach(AttachRequest request) {
    Stdio stdio =
        new Stdio(request.getStdin(), request.getStdout(), request.getStderr(), request.getTty());
    ExecRequestValidator.validateStdio(stdio);
    ExecRequestValidator.validateId("container_id", request.getContainerId());
    Container container = store.getRunningContainerOrThrow(request.getContainerId());
    if (stdio.stdin() && !container.config().getStdin()) {
      throw CriException.invalidArgument("stdin", container + " was created without stdin");
    }
    Command command = AttachRelay.createCommand(docker, container, stdio);
    String url =
        createUrl(
            "attach to " + container,
            () -> server.createAttachUrl("to " + container, stdio, command));
    return AttachResponse.newBuilder().setUrl(url).build();
  }

  public PortForwardResponse portForward(PortForwardRequest request) {
    ExecRequestValidator.validateId("pod_sandbox_id", request.getPodSandboxId());
    for (int port : request.getPortList()) {
      if (port < 1 || port > 0xffff) {
        throw CriException.invalidArgument("port", "must be from 1 to 65535, got " + port);
      }
    }
    Sandbox sandbox = store.getReadySandboxOrThrow(request.getPodSandboxId());
    NetworkNamespaceExecutor executor = createNamespaceExecutor(sandbox.id());
    String url =
        createUrl(
            "forward ports of " + sandbox,
            () -> server.createPortForwardUrl("to " + sandbox, request.getPortList(), executor));
    return PortForwardResponse.newBuilder().setUrl(url).build();
  }

  /** The executor finds the namespace for each connection, as a session can outlive its pod. */
  private NetworkNamespaceExecutor createNamespaceExecutor(String sandboxId) {
    return new NetworkNamespaceExecutor() {
      @Override
      public <T> CompletableFuture<T> submit(Supplier<T> task) {
        return CompletableFuture.supplyAsync(
                () -> findNetworkNamespace(sandboxId), TaskExecutors.BLOCKING)
            .thenCompose(
                namespace ->
                    namespace.isPresent()
                        ? NetworkNamespaces.submit(namespace.get(), task::get)
                        : CompletableFuture.failedFuture(
                            new IOException("the pod is no longer running")));
      }
    };
  }

  /** Does file I/O, so it must not run on an event loop. */
  private Optional<Path> findNetworkNamespace(String sandboxId) {
    return store
        .findSandbox(sandboxId)
        .filter(Sandbox::isReady)
        .flatMap(
            sandbox ->
                sandbox.usesHostNetwork()
                    ? Optional.of(NetworkNamespaces.HOST_NAMESPACE)
                    : sandbox.findNetworkNamespace());
  }

  private static String createUrl(String action, UrlFactory factory) {
    try {
      return factory.createUrl();
    } catch (TooManyTokensException e) {
      throw new CriException(Code.RESOURCE_EXHAUSTED, action + ": " + e.getMessage(), e);
    }
  }
}
