package io.dockline.shim.metrics;

import io.dockline.api.v1.ContainerState;
import io.dockline.api.v1.PodSandboxState;
import io.dockline.shim.state.Container;
import io.dockline.shim.state.Sandbox;
import io.dockline.shim.state.StateStore;
import io.dockline.shim.util.Telemetry;
import io.prometheus.metrics.core.metrics.Counter;
import io.prometheus.metrics.core.metrics.GaugeWithCallback;
import io.prometheus.metrics.core.metrics.Histogram;
import io.prometheus.metrics.model.registry.PrometheusRegistry;
import java.util.Collections;
import java.util.List;
import java.util.Locale;
import java.util.function.LongSupplier;
import java.util.function.Supplier;

/** The metrics that the server exports. Thread-safe. */
public final class Metrics implements Telemetry {
  /** Covers the range from an in-memory read to a long image pull. */
  private static final double[] BUCKET_SECONDS = {
    0.00025, 0.001, 0.005, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 30, 120, 600
  };

  private final PrometheusRegistry registry = new PrometheusRegistry();
  private final Counter calls =
      registerCounter("rpc_calls_total", "Completed CRI calls, by gRPC code.", "method", "code");
  private final Counter errors =
      registerCounter(
          "rpc_errors_total", "CRI calls that completed with a code other than OK.", "method");
  private final Histogram rpcDuration =
      registerHistogram("rpc", "Duration of CRI calls.", "method");
  private final Histogram dockerDuration =
      registerHistogram("docker", "Duration of Docker requests.", "operation");
  private final Histogram cniDuration =
      registerHistogram("cni", "Duration of the CNI plugin chain.", "command");
  private final Counter logGaps =
      registerCounter(
          "log_gaps_total", "Times that Docker dropped log lines before they were copied.");
  private final Counter resyncChanges =
      registerCounter(
          "reconcile_changes_total",
          "State changes found by a resync, without a Docker event.",
          "change");

  /** Initializes counters to 0, so that PromQL's {@code rate()} sees their first increment. */
  public Metrics() {
    List.of("found", "gone", "state").forEach(resyncChanges::initLabelValues);
  }

  /** Registers the gauges, which are evaluated at each scrape. */
  public void registerGauges(StateStore store, LongSupplier logLagBytes) {
    registerStateGauge(
        "pods",
        "Pod sandboxes by state.",
        List.of(PodSandboxState.values()),
        () -> store.listSandboxes().stream().map(Sandbox::state).toList());
    registerStateGauge(
        "containers",
        "Containers by state.",
        List.of(ContainerState.values()),
        () -> store.listContainers().stream().map(Container::state).toList());
    registerGauge(
        "log_lag_bytes", "Bytes of Docker's logs not yet copied to CRI logs.", logLagBytes);
  }

  PrometheusRegistry getRegistry() {
    return registry;
  }

  @Override
  public void recordRpc(String method, String code, long nanos) {
    calls.labelValues(method, code).inc();
    errors.labelValues(method).inc(code.equals("OK") ? 0 : 1);
    rpcDuration.labelValues(method).observe(nanos / 1e9);
  }

  @Override
  public void recordDockerRequest(String operation, long nanos) {
    dockerDuration.labelValues(operation).observe(nanos / 1e9);
  }

  @Override
  public void recordCniCall(String command, long nanos) {
    cniDuration.labelValues(command).observe(nanos / 1e9);
  }

  @Override
  public void registerOpenStreamCount(LongSupplier count) {
    registerGauge("open_streams", "Open exec, attach and port-forward sessions.", count);
  }

  @Override
  public void recordLogGap() {
    logGaps.inc();
  }

  @Override
  public void recordResyncChange(String change) {
    resyncChanges.labelValues(change).inc();
  }

  private Counter registerCounter(String name, String help, String... labels) {
    return Counter.builder()
        .name("dockline_" + name)
        .help(help)
        .labelNames(labels)
        .withoutExemplars()
        .register(registry);
  }

  private Histogram registerHistogram(String subject, String help, String label) {
    return Histogram.builder()
        .name("dockline_" + subject + "_duration_seconds")
        .help(help)
        .labelNames(label)
        .classicOnly()
        .classicUpperBounds(BUCKET_SECONDS)
        .withoutExemplars()
        .register(registry);
  }

  private void registerGauge(String name, String help, LongSupplier value) {
    GaugeWithCallback.builder()
        .name("dockline_" + name)
        .help(help)
        .callback(gauge -> gauge.call((double) value.getAsLong()))
        .register(registry);
  }

  private <S extends Enum<S>> void registerStateGauge(
      String name, String help, List<S> states, Supplier<List<S>> stateSupplier) {
    GaugeWithCallback.builder()
        .name("dockline_" + name)
        .help(help)
        .labelNames("state")
        .callback(
            gauge -> {
              List<S> currentStates = stateSupplier.get();
              for (S state : states) {
                // Skips protobuf's UNRECOGNIZED, the only value without a prefix.
                int prefixEnd = state.name().indexOf('_');
                if (prefixEnd >= 0) {
                  String label = state.name().substring(prefixEnd + 1).toLowerCase(Locale.ROOT);
                  gauge.call(Collections.frequency(currentStates, state), label);
                }
              }
            })
        .register(registry);
  }
}
