package io.dockline.test.kubelet;

import static io.dockline.test.fixture.BackgroundTasks.runInBackground;
import static io.dockline.test.fixture.Cluster.awaitCluster;
import static io.dockline.test.fixture.Node.await;
import static io.dockline.test.fixture.Node.scaleTimeout;
import static io.dockline.test.fixture.Unchecked.callUnchecked;
import static java.time.Duration.ofMinutes;
import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import io.dockline.test.fixture.BlockDevice;
import io.dockline.test.fixture.Cluster;
import io.dockline.test.fixture.ClusterTest;
import io.dockline.test.fixture.ConcurrentTest;
import io.dockline.test.fixture.Http;
import io.dockline.test.fixture.Node;
import io.dockline.test.fixture.PodContainer;
import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Instant;
import java.time.OffsetDateTime;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.TreeSet;
import java.util.function.Function;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Tag;

/** Common workloads, run through the API server and kubelet. */
@Tag("kubelet")
class WorkloadsIT extends ClusterTest {
  @ConcurrentTest
  void nodeIsReadyAndReportsDockerVersion() {
    JsonNode node =
        awaitCluster().until(() -> cluster.getJson("/api/v1/nodes/node"), Cluster::isReady);

    assertThat(node.at("/status/nodeInfo/containerRuntimeVersion").asText())
        .startsWith("docker://" + Node.getEngineMajorVersion() + ".");
    assertThat(node.at("/status/nodeInfo/kubeletVersion").asText())
        .contains(Node.getKubernetesVersion());
  }

  @ConcurrentTest
  void deploymentRollingUpdateServesNewReleaseThroughService() {
    applyManifest(
        """
        apiVersion: apps/v1
        kind: Deployment
        metadata: {name: web}
        spec:
          replicas: 2
          strategy: {rollingUpdate: {maxSurge: 2}}
          selector: {matchLabels: {app: web}}
          template:
            metadata: {labels: {app: web}}
            spec:
              terminationGracePeriodSeconds: 1
              containers:
              - name: web
                image: IMAGE
                command: [sh, -c, "printf $RELEASE >/var/www/index.html; exec httpd -f -h /var/www"]
                env: [{name: RELEASE, value: first}]
                readinessProbe: {httpGet: {port: 80}, periodSeconds: 1, timeoutSeconds: 5}
        ---
        apiVersion: v1
        kind: Service
        metadata: {name: web}
        spec: {selector: {app: web}, ports: [{port: 8000, targetPort: 80}]}
        """);
    String service =
        cluster.getJson("/api/v1/namespaces/default/services/web").at("/spec/clusterIP").asText();

    cluster.runKubectl("rollout", "status", "deployment/web", "--timeout=2m");
    awaitCluster().until(() -> Http.getIndexPage(service, 8000), "first"::equals);

    cluster.runKubectl("set", "env", "deployment/web", "RELEASE=second");
    cluster.runKubectl("rollout", "status", "deployment/web", "--timeout=2m");
    awaitCluster().until(() -> Http.getIndexPage(service, 8000), "second"::equals);
    awaitCluster()
        .until(
            () ->
                cluster
                        .getJson("/api/v1/namespaces/default/pods?labelSelector=app%3Dweb")
                        .get("items")
                        .size()
                    == 2);
  }

  @ConcurrentTest
  void initContainersAndSidecarsRunInOrder() {
    String commonFields =
        "image: IMAGE, volumeMounts: [{name: shared, mountPath: /shared}], command: [sh, -c";
    String sidecar =
        "- {name: sidecar, %s, 'echo sidecar >>/shared/order; touch /shared/up; sleep 1000'],"
                .formatted(commonFields)
            + " lifecycle: {postStart: {exec: {command: [sh, -c, 'until test -e /shared/up; do sleep 0.1; done']}}}";
    // Before Kubernetes 1.29, a sidecar is the first of the regular containers.
    String containers =
        Cluster.getMinorVersion() >= 29
            ? sidecar + ", restartPolicy: Always}\ncontainers:"
            : "containers:\n" + sidecar + "}";
    applyPod(
        "ordered",
        """
        volumes: [{name: shared, emptyDir: {}}]
        initContainers:
        - {name: first, %1$s, 'sleep 1; echo first >>/shared/order']}
        - {name: second, %1$s, 'echo second >>/shared/order']}
        %2$s
        - {name: app, %1$s, 'cat /shared/order; echo app; sleep 1000']}
        """
            .formatted(commonFields, containers));

    cluster.awaitReady("ordered");

    assertThat(cluster.runKubectl("logs", "ordered", "-c", "app").lines())
        .containsExactly("first", "second", "sidecar", "app");
  }

  @ConcurrentTest
  void kubectlLogsFollowsOutputAndReportsTimestamps() throws IOException {
    Path gate = Node.createTempDirectory("gate");
    Instant start = Instant.now();
    applyPod(
        "followed",
        """
        restartPolicy: Never
        volumes: [{name: gate, hostPath: {path: %s}}]
        containers:
        - name: app
          image: IMAGE
          volumeMounts: [{name: gate, mountPath: /gate}]
          command: [sh, -c, "echo early; until test -e /gate/open; do sleep 0.2; done; echo late >&2"]
        """
            .formatted(gate));
    cluster.awaitReady("followed");

    Process follower =
        new ProcessBuilder(Cluster.buildKubectlCommand("logs", "-f", "followed")).start();
    try {
      assertThat(runInBackground(() -> callUnchecked(follower.inputReader()::readLine)))
          .succeedsWithin(scaleTimeout(ofMinutes(1)))
          .isEqualTo("early");
      Files.createFile(gate.resolve("open"));
      assertThat(follower.onExit()).succeedsWithin(scaleTimeout(ofMinutes(1)));
      assertThat(follower.inputReader().lines()).containsExactly("late");
    } finally {
      follower.destroy();
    }

    List<String[]> lines =
        cluster
            .runKubectl("logs", "--timestamps", "followed")
            .lines()
            .map(l -> l.split(" "))
            .toList();
    assertThat(lines).extracting(line -> line[1]).containsExactly("early", "late");
    Function<String[], Instant> parseTimestamp = line -> OffsetDateTime.parse(line[0]).toInstant();
    assertThat(
            List.of(
                start,
                parseTimestamp.apply(lines.get(0)),
                parseTimestamp.apply(lines.get(1)),
                Instant.now()))
        .isSorted();
  }

  @ConcurrentTest
  void restartedContainerRetainsPreviousLogAndExitCode() {
    applyPod(
        "crashed",
        """
        volumes: [{name: once, emptyDir: {}}]
        containers:
        - name: app
          image: IMAGE
          volumeMounts: [{name: once, mountPath: /once}]
          command: [sh, -c, "mkdir /once/x 2>/dev/null && echo first attempt && exit 3; echo second attempt; sleep 1000"]
        """);

    JsonNode pod =
        cluster.awaitPod(
            "crashed",
            p ->
                Cluster.isReady(p)
                    && p.at("/status/containerStatuses/0/restartCount").asInt() == 1);

    assertThat(pod.at("/status/containerStatuses/0/lastState/terminated/exitCode").asInt())
        .isEqualTo(3);
    assertThat(cluster.runKubectl("logs", "--previous", "crashed")).isEqualTo("first attempt\n");
    assertThat(cluster.runKubectl("logs", "crashed")).isEqualTo("second attempt\n");
  }

  @ConcurrentTest
  void kubeletLogRotationLimitsFileCount() {
    applyPod(
        "rotated",
        "containers: [{name: app, image: IMAGE, command: [sh, -c, 'while seq 1000; do sleep 1; done']}]");
    cluster.awaitReady("rotated");
    File logDirectory =
        cri.getContainer(cluster.getContainerId("rotated")).getLogPath().getParent().toFile();
    Set<String> rotations = new HashSet<>();

    awaitCluster()
        .until(
            () -> {
              Stream.of(logDirectory.list((_, name) -> name.matches("0\\.log\\.[0-9-]+")))
                  .forEach(rotations::add);
              return rotations.size() >= 3;
            });

    awaitCluster().untilAsserted(() -> assertThat(logDirectory.list()).hasSizeLessThanOrEqualTo(3));
    awaitCluster()
        .untilAsserted(() -> assertThat(cluster.getPodLog("rotated")).contains("999\n1000\n"));
  }

  @ConcurrentTest
  void staticCpuManagerPinsGuaranteedPodAndShrinksSharedCpuset() {
    String pod =
        "containers: [{name: app, image: IMAGE, command: [sleep, '1000'], resources: {%s}}]";
    applyPod("shared", pod.formatted(""));
    cluster.awaitReady("shared");
    Set<Integer> sharedCpus = readAllowedCpus("shared");

    applyPod("pinned", pod.formatted("limits: {cpu: 1, memory: 64Mi}"));
    cluster.awaitReady("pinned");

    Set<Integer> pinnedCpus = readAllowedCpus("pinned");
    assertThat(pinnedCpus).hasSize(1).doesNotContain(0).isSubsetOf(sharedCpus);
    sharedCpus.removeAll(pinnedCpus);
    awaitCluster().untilAsserted(() -> assertThat(readAllowedCpus("shared")).isEqualTo(sharedCpus));
  }

  @ConcurrentTest
  void execProbeTimeoutFailsReadinessAndKillsProcesses() {
    applyPod(
        "probed",
        """
        containers:
        - name: app
          image: IMAGE
          command: [sleep, "1000"]
          readinessProbe:
            exec: {command: [sh, -c, "if test -e /tmp/hang; then sleep 777 & sleep 777; fi"]}
            periodSeconds: 1
            timeoutSeconds: 2
            failureThreshold: 2
        """);
    cluster.awaitReady("probed");
    PodContainer app = cri.getContainer(cluster.getContainerId("probed"));

    app.runScript("touch /tmp/hang");
    awaitCluster().until(() -> app.runScript("ps").contains("sleep 777"));
    cluster.awaitPod("probed", pod -> !Cluster.isReady(pod));
    app.runScript("rm /tmp/hang");

    JsonNode pod = cluster.awaitReady("probed");
    assertThat(pod.requiredAt("/status/containerStatuses/0/restartCount").asInt()).isZero();
    await().untilAsserted(() -> assertThat(app.runScript("ps")).doesNotContain("sleep 777"));
  }

  @ConcurrentTest
  void sysctlsHostAliasesAndDnsConfigTakeEffect() {
    applyPod(
        "tuned",
        """
        restartPolicy: Never
        securityContext: {sysctls: [{name: net.ipv4.ip_local_port_range, value: "40000 41000"}]}
        hostAliases: [{ip: 10.88.9.9, hostnames: [alias.test]}]
        dnsPolicy: None
        dnsConfig: {nameservers: [10.96.0.10], searches: [one.test], options: [{name: ndots, value: "2"}]}
        containers:
        - name: app
          image: IMAGE
          command: [cat, /proc/sys/net/ipv4/ip_local_port_range, /etc/hosts, /etc/resolv.conf]
        """);

    cluster.awaitPhase("tuned", "Succeeded");

    assertThat(cluster.getPodLog("tuned").lines())
        .contains(
            "40000\t41000",
            "10.88.9.9\talias.test",
            "nameserver 10.96.0.10",
            "search one.test",
            "options ndots:2");
  }

  @ConcurrentTest
  void podWritesToRawBlockVolume() {
    try (BlockDevice disk = BlockDevice.create()) {
      applyManifest(
          """
          apiVersion: v1
          kind: PersistentVolume
          metadata: {name: raw}
          spec:
            capacity: {storage: 4Mi}
            accessModes: [ReadWriteOnce]
            volumeMode: Block
            local: {path: %s}
            nodeAffinity:
              required:
                nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: Exists}]}]
          ---
          apiVersion: v1
          kind: PersistentVolumeClaim
          metadata: {name: raw}
          spec: {accessModes: [ReadWriteOnce], volumeMode: Block, resources: {requests: {storage: 4Mi}}}
          """
              .formatted(disk.link()));
      applyPod(
          "raw",
          """
          restartPolicy: Never
          volumes: [{name: raw, persistentVolumeClaim: {claimName: raw}}]
          containers:
          - name: app
            image: IMAGE
            volumeDevices: [{name: raw, devicePath: /dev/xvda}]
            command: [sh, -c, "test -b /dev/xvda && printf written | dd of=/dev/xvda conv=fsync"]
          """);

      cluster.awaitPhase("raw", "Succeeded");

      assertThat(disk.readPrefix(7)).isEqualTo("written");
      deleteAppliedObjects();
    }
  }

  private Set<Integer> readAllowedCpus(String pod) {
    String list =
        cri.getContainer(cluster.getContainerId(pod))
            .runScript("awk '/Cpus_allowed_list/ { print $2 }' /proc/1/status");
    Set<Integer> cpus = new TreeSet<>();
    for (String range : list.strip().split(",")) {
      String[] bounds = range.split("-");
      IntStream.rangeClosed(
              Integer.parseInt(bounds[0]), Integer.parseInt(bounds[bounds.length - 1]))
          .forEach(cpus::add);
    }
    return cpus;
  }
}
