package io.dockline.test.metrics;

import static io.dockline.test.fixture.Cluster.awaitCluster;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.test.fixture.Cluster;
import io.dockline.test.fixture.ClusterTest;
import io.dockline.test.fixture.Json;
import io.dockline.test.fixture.Node;
import io.dockline.test.fixture.Shell;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** The shipped Prometheus files, beside a kubelet with default feature gates. */
@Tag("kubelet-latest")
class PrometheusIT extends ClusterTest {
  private static final double MIB = 1 << 20;
  private static final Path SCRAPE_CONFIG = Path.of("monitoring/prometheus-scrape-config.yaml");
  private static final Path SERVICE_MONITOR = Path.of("monitoring/service-monitor.yaml");
  private static final Path SERVICE_ACCOUNT_DIRECTORY =
      Path.of("/var/run/secrets/kubernetes.io/serviceaccount");

  /** The selector of kubernetes-mixin's rules and dashboards, plus the labels that they join on. */
  private static final String MIXIN_SELECTOR =
      "job='kubelet', metrics_path='/metrics/cadvisor', node='node', namespace='default'";

  /** The objects that the Prometheus Operator maintains. */
  private static final String KUBELET_SERVICE =
      """
      apiVersion: v1
      kind: Service
      metadata: {name: kubelet, namespace: kube-system, labels: {app.kubernetes.io/name: kubelet}}
      spec:
        clusterIP: None
        ports: [{name: https-metrics, port: 10250}, {name: http-metrics, port: 10255}]
      ---
      apiVersion: v1
      kind: Endpoints
      metadata: {name: kubelet, namespace: kube-system}
      subsets:
      - addresses: [{ip: %s, targetRef: {kind: Node, name: node}}]
        ports: [{name: https-metrics, port: 10250}, {name: http-metrics, port: 10255}]
      """
          .formatted(Cluster.NODE_IP);

  @AfterEach
  void deleteServiceAccountToken() throws IOException {
    Files.deleteIfExists(SERVICE_ACCOUNT_DIRECTORY.resolve("token"));
  }

  @Test
  void standardQueriesMatchKnownLoadsAndCountNothingTwice() throws IOException {
    server.restartWith("--metrics-bind-addr=:9753");
    Files.createDirectories(SERVICE_ACCOUNT_DIRECTORY);
    Files.writeString(
        SERVICE_ACCOUNT_DIRECTORY.resolve("token"),
        cluster.runKubectl("create", "token", "default"));
    Files.writeString(
        SERVICE_ACCOUNT_DIRECTORY.resolve("ca.crt"),
        Files.readString(Node.getDirectory().resolve("cluster.crt")));
    applyManifest(KUBELET_SERVICE);
    Path operatorConfig =
        Files.writeString(
            Node.createTempDirectory("operator").resolve("scrape-config.yaml"),
            Json.write(
                Map.of(
                    "scrape_configs",
                    ServiceMonitorTranslator.translateManifest(SERVICE_MONITOR))));

    try (Prometheus plain = new Prometheus(9090, SCRAPE_CONFIG);
        Prometheus operated = new Prometheus(9091, operatorConfig)) {
      startLoads();
      // An increase needs a sample from before the transfer.
      String transmitted = select("container_network_transmit_bytes_total", "pod='sender'");
      for (Prometheus prometheus : List.of(plain, operated)) {
        awaitCluster()
            .untilAsserted(() -> assertThat(prometheus.querySeries(transmitted)).hasSize(1));
      }
      String receiverIp = cluster.getPod("memory").at("/status/podIP").asText();
      cri.getContainer(cluster.getContainerId("sender"))
          .runScript(
              "until head -c 10485760 /dev/zero | nc " + receiverIp + " 9000; do sleep 0.1; done");

      assertLoads(plain);
      assertLoads(operated);
      assertEachCgroupIsReportedOnce(plain);
      assertThat(operated.querySeries("{__name__=~'container_.+', container=''}")).isEmpty();
      assertThat(operated.querySeries("up{job='kubelet'}")).isEmpty();
      assertThat(operated.querySeries(transmitted).getFirst().at("/metric/instance").asText())
          .isEqualTo(Cluster.NODE_IP + ":10250");
    }
    assertPromtoolFindsOnlyCadvisorsProblems();
  }

  private void startLoads() {
    String busyLoop =
        """
        containers:
        - name: app
          image: IMAGE
          command: [sh, -c, "trap 'exit 0' TERM; while :; do :; done"]
          resources: {requests: {cpu: %1$s}, limits: {cpu: %1$s}}
        """;
    applyPod("busy", busyLoop.formatted("100m"));
    applyPod("tiny", busyLoop.formatted("100m"));
    applyPod(
        "memory",
        """
        containers:
        - {name: app, image: IMAGE, command: [sh, -c, "dd if=/dev/zero bs=20M count=1 | sleep 86400"]}
        - {name: sink, image: IMAGE, command: [sh, -c, "sleep 86400 | nc -l -p 9000 | wc -c"]}
        """);
    applyPod(
        "sender",
        """
        containers:
        - {name: app, image: IMAGE, command: [sleep, "86400"]}
        - {name: sidecar, image: IMAGE, command: [sleep, "86400"]}
        """);
    List.of("busy", "tiny", "memory", "sender").forEach(cluster::awaitReady);
    // Kubelet rounds a CPU limit up to 10 millicores, so this one is set through CRI.
    cri.getContainer(cluster.getContainerId("tiny"))
        .updateResources(resources -> resources.setCpuPeriod(200_000).setCpuQuota(1000));
  }

  /** A loaded host can give a loop less than its quota, so each query repeats until it matches. */
  private static void assertLoads(Prometheus prometheus) {
    String cpuRate = "sum by (namespace, pod) (rate(%s[8s]))";
    String cpuUsage = "container_cpu_usage_seconds_total";
    awaitValue(
        prometheus, cpuRate.formatted(select(cpuUsage, "pod='busy', image!=''")), 0.09, 0.11);
    awaitValue(
        prometheus, cpuRate.formatted(select(cpuUsage, "pod='tiny', image!=''")), 0.004, 0.006);
    awaitValue(
        prometheus,
        "sum(increase(%s[8s])) / sum(increase(%s[8s]))"
            .formatted(
                select("container_cpu_cfs_throttled_periods_total", "pod='busy', container!=''"),
                select("container_cpu_cfs_periods_total", "pod='busy', container!=''")),
        0.8,
        1);
    awaitValue(
        prometheus,
        "sum(%s)"
            .formatted(
                select(
                    "container_memory_working_set_bytes",
                    "pod='memory', container!='', image!=''")),
        20 * MIB,
        30 * MIB);
    String traffic = "sum by (pod) (increase(%s[10m]))";
    awaitValue(
        prometheus,
        traffic.formatted(select("container_network_transmit_bytes_total", "pod='sender'")),
        10 * MIB,
        12 * MIB);
    awaitValue(
        prometheus,
        traffic.formatted(select("container_network_receive_bytes_total", "pod='memory'")),
        10 * MIB,
        12 * MIB);
    awaitValue(
        prometheus, "dockline_pods{job='dockline', node='node', state='ready'} >= bool 4", 1, 1);
  }

  private static void assertEachCgroupIsReportedOnce(Prometheus prometheus) {
    // Kubelet's series of the pod's cgroup, and dockline's of the two containers.
    awaitValue(
        prometheus,
        "count(%s)".formatted(select("container_memory_working_set_bytes", "pod='memory'")),
        3,
        3);
    assertThat(
            prometheus.querySeries(
                "count by (__name__, id, cpu, device, failure_type, interface, operation, scope, state)"
                    + " ({__name__=~'container_.+'}) > 1"))
        .isEmpty();
    assertThat(prometheus.queryValue("count(up{job='kubelet'})")).isEqualTo(1);
  }

  private void assertPromtoolFindsOnlyCadvisorsProblems() {
    String page =
        Shell.run("curl", "-fsS", "--noproxy", "*", "http://127.0.0.1:9753/metrics/cadvisor");
    assertThat(page).contains("container_memory_working_set_bytes{container=\"app\"");
    assertThat(listPromtoolProblems(page))
        .isSubsetOf(listPromtoolProblems(cluster.getKubeletEndpoint("/metrics/cadvisor")));
    assertThat(
            listPromtoolProblems(
                Shell.run("curl", "-fsS", "--noproxy", "*", "http://127.0.0.1:9753/metrics")))
        .isEmpty();
  }

  private static List<String> listPromtoolProblems(String page) {
    Shell.Result result =
        Shell.tryRun(page, List.of(Prometheus.getExecutable("promtool"), "check", "metrics"));
    // 3 means lint problems, and 1 a page that does not parse.
    assertThat(result.exitCode()).as(result.stderr()).isIn(0, 3);
    return result.stderr().lines().toList();
  }

  private static String select(String metric, String matchers) {
    return "%s{%s, %s}".formatted(metric, MIXIN_SELECTOR, matchers);
  }

  private static void awaitValue(Prometheus prometheus, String query, double min, double max) {
    awaitCluster()
        .untilAsserted(
            () -> assertThat(prometheus.queryValue(query)).as(query).isBetween(min, max));
  }
}
