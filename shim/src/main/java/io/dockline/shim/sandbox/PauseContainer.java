package io.dockline.shim.sandbox;

import com.google.common.base.Stopwatch;
import io.dockline.api.v1.ContainerConfig;
import io.dockline.cgroups.Cgroup;
import io.dockline.cgroups.Cgroups;
import io.dockline.shim.docker.ContainerClient;
import io.dockline.shim.docker.ContainerSpec;
import io.dockline.shim.lifecycle.ProcessTable;
import io.dockline.shim.lifecycle.StatusUpdater;
import io.dockline.shim.linux.NetworkNamespaces;
import io.dockline.shim.linux.Processes;
import io.dockline.shim.oci.WrappedContainer;
import io.dockline.shim.oci.WrappedStarter;
import io.dockline.shim.spec.CgroupParents;
import io.dockline.shim.state.ExitEvidence;
import io.dockline.shim.state.LifecycleEvent;
import io.dockline.shim.state.Sandbox;
import io.dockline.shim.state.SandboxStateMachine;
import io.dockline.shim.util.CriException;
import io.dockline.shim.util.CriException.Code;
import io.dockline.shim.util.Parallel;
import io.dockline.shim.util.TaskExecutors;
import io.dockline.shim.util.Timestamps;
import java.io.IOException;
import java.time.Duration;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.locks.LockSupport;

/**
 * Starts and stops the container whose process holds a sandbox's namespaces, or is its init.
 * Thread-safe.
 */
public final class PauseContainer implements NamespaceHolder {
  private static final Duration EXIT_TIMEOUT = Duration.ofMillis(250);
  private static final Duration MIN_POLL_INTERVAL = Duration.ofMillis(4);

  /**
   * The poll interval is the elapsed time divided by this value, so a slow start adds few polls.
   */
  private static final int POLL_INTERVAL_DIVISOR = 12;

  private final ContainerClient docker;
  private final WrappedStarter wrappedStarter;
  private final StatusUpdater statusUpdater;
  private final ProcessTable processes;
  private final Cgroups cgroups;

  public PauseContainer(
      ContainerClient docker,
      WrappedStarter wrappedStarter,
      StatusUpdater statusUpdater,
      ProcessTable processes,
      Cgroups cgroups) {
    this.docker = docker;
    this.wrappedStarter = wrappedStarter;
    this.statusUpdater = statusUpdater;
    this.processes = processes;
    this.cgroups = cgroups;
  }

  @Override
  public String allocateId(String name, Optional<ContainerSpec> pauseSpec) {
    return docker.create(name, pauseSpec.orElseThrow());
  }

  @Override
  public CompletableFuture<Sandbox> start(Sandbox sandbox) {
    return CompletableFuture.supplyAsync(
        () -> {
          if (sandbox.usesWrapper()) {
            wrappedStarter.start(
                new WrappedContainer(
                    sandbox.id(),
                    ContainerConfig.getDefaultInstance(),
                    sandbox.id(),
                    sandbox.record()));
          } else {
            docker.start(sandbox.id());
          }
          return docker
              .inspect(sandbox.id())
              .map(
                  response ->
                      new LifecycleEvent.Inspected(response, ExitEvidence.NONE, Timestamps.now()))
              .map(event -> SandboxStateMachine.apply(sandbox, event))
              .filter(Sandbox::isRunning)
              .orElseThrow(PauseContainer::newExitedException);
        },
        TaskExecutors.BLOCKING);
  }

  @Override
  public void awaitNetworkNamespace(Sandbox sandbox, CompletableFuture<Sandbox> started) {
    try {
      NetworkNamespaces.pin(sandbox.id(), awaitConfiguredPid(sandbox, started));
    } catch (IOException e) {
      throw CriException.fromIoException(
          "pin the network namespace at " + NetworkNamespaces.getPinPath(sandbox.id()), e);
    }
  }

  /**
   * Returns the pause process's PID as soon as the OCI runtime has finished with its network
   * namespace, which is well before Docker responds. The runtime writes its sysctls from inside the
   * namespace and then drops CAP_NET_ADMIN, so from then on it cannot undo a CNI plugin's settings.
   * The process is found in its cgroup; without a cgroup parent, this waits for {@code started}.
   */
  private int awaitConfiguredPid(Sandbox sandbox, CompletableFuture<Sandbox> started) {
    Optional<Cgroup> cgroup =
        CgroupParents.getContainerCgroupPath(sandbox.record().getCgroupParent(), sandbox.id())
            .map(cgroups::getCgroup);
    Stopwatch stopwatch = Stopwatch.createStarted();
    Thread waiter = Thread.currentThread();
    CompletableFuture<Sandbox> _ = started.whenComplete((_, _) -> LockSupport.unpark(waiter));
    while (cgroup.isPresent() && !started.isDone()) {
      for (int pid : cgroup.get().listProcesses()) {
        if (Processes.hasDroppedNetAdmin(pid)) {
          return pid;
        }
      }
      LockSupport.parkNanos(
          Math.max(
              MIN_POLL_INTERVAL.toNanos(), stopwatch.elapsed().toNanos() / POLL_INTERVAL_DIVISOR));
    }
    return Parallel.join(started).process().getPid();
  }

  @Override
  public void checkAlive(Sandbox sandbox) {
    if (!processes.isAlive(sandbox)) {
      throw newExitedException();
    }
  }

  /**
   * Kills the process directly, since Docker's kill responds only after a cleanup that takes longer
   * than CNI DEL. Docker is used for a process whose PID is unknown, or that is frozen.
   */
  @Override
  public void stop(Sandbox sandbox) {
    if (processes.kill(sandbox, EXIT_TIMEOUT)) {
      statusUpdater.recordProcessExit(sandbox.id());
    } else {
      docker.kill(sandbox.id());
      statusUpdater.refreshUntilExited(sandbox.id());
    }
  }

  @Override
  public void remove(Sandbox sandbox) {
    docker.remove(sandbox.id());
    if (sandbox.usesWrapper()) {
      wrappedStarter.deleteFiles(sandbox.id(), sandbox.id());
    }
  }

  private static CriException newExitedException() {
    return new CriException(
        Code.INTERNAL, "the pause container has exited; check --pod-infra-container-image");
  }
}
