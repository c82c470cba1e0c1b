# Scrape jobs for a Prometheus that runs in the cluster. Each node needs dockline's --metrics-bind-addr=:9753.
# Prometheus's service account must be allowed to list and watch nodes, and to get nodes/metrics.
#
# Container series get the labels that kubernetes-mixin's dashboards and alerts select:
# job="kubelet", metrics_path="/metrics/cadvisor" and node.
scrape_configs:
  # Kubelet supplies the series of the machine and of each pod's cgroup.
  # This job replaces any that you have for kubelet's /metrics/cadvisor: keep only one of the two.
  - job_name: kubelet-cadvisor
    scheme: https
    metrics_path: /metrics/cadvisor
    honor_timestamps: false
    authorization:
      credentials_file: /var/run/secrets/kubernetes.io/serviceaccount/token
    tls_config:
      # Kubelet's certificate is self-signed unless serverTLSBootstrap is set. If it is, use ca_file instead.
      insecure_skip_verify: true
    kubernetes_sd_configs:
      - role: node
    relabel_configs:
      - target_label: job
        replacement: kubelet
      - source_labels: [__metrics_path__]
        target_label: metrics_path
      - source_labels: [__meta_kubernetes_node_name]
        target_label: node
    metric_relabel_configs:
      # Kubelet also reports each container's cgroup, but cannot tell whose it is.
      - source_labels: [id, pod]
        regex: '.*[/-][0-9a-f]{64}(\.scope)?;'
        action: drop

  # dockline supplies the series of each container and of each pod's network.
  - job_name: dockline-cadvisor
    metrics_path: /metrics/cadvisor
    kubernetes_sd_configs:
      - role: node
    relabel_configs:
      - source_labels: [__address__]
        regex: '(.+):\d+'
        replacement: '$1:9753'
        target_label: __address__
      - source_labels: [__metrics_path__]
        target_label: metrics_path
      - source_labels: [__meta_kubernetes_node_name]
        target_label: node
    metric_relabel_configs:
      # Only the samples are relabeled, so that this target's "up" is not counted as a kubelet's.
      - target_label: job
        replacement: kubelet

  # dockline's own metrics.
  - job_name: dockline
    kubernetes_sd_configs:
      - role: node
    relabel_configs:
      - source_labels: [__address__]
        regex: '(.+):\d+'
        replacement: '$1:9753'
        target_label: __address__
      - source_labels: [__meta_kubernetes_node_name]
        target_label: node
