# For the Prometheus Operator, beside the kubelet ServiceMonitor of kube-prometheus or kube-prometheus-stack.
# Each node needs dockline's --metrics-bind-addr=:9753.
#
# It finds the nodes through the kubelet Service that the operator maintains, and scrapes port 9753 of each.
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: dockline
  namespace: monitoring
  labels:
    app.kubernetes.io/name: dockline
    # kube-prometheus-stack selects only the monitors that carry the name of its Helm release.
    release: kube-prometheus-stack
spec:
  namespaceSelector:
    matchNames: [kube-system]
  selector:
    matchLabels:
      app.kubernetes.io/name: kubelet
  endpoints:
    # The series of each container and of each pod's network.
    - port: https-metrics
      scheme: http
      path: /metrics/cadvisor
      interval: 30s
      # Without this, every series would have the Service's namespace.
      honorLabels: true
      relabelings:
        - sourceLabels: [__address__]
          regex: '(.+):\d+'
          replacement: '$1:9753'
          targetLabel: __address__
        - sourceLabels: [__metrics_path__]
          targetLabel: metrics_path
        - targetLabel: job
          replacement: dockline-cadvisor
      metricRelabelings:
        # The samples get kubelet's job and instance. This target's "up" does not, so it is not counted as a kubelet's.
        - targetLabel: job
          replacement: kubelet
        - sourceLabels: [instance]
          regex: '(.+):\d+'
          replacement: '$1:10250'
          targetLabel: instance
    # dockline's own metrics.
    - port: https-metrics
      scheme: http
      path: /metrics
      interval: 30s
      relabelings:
        - sourceLabels: [__address__]
          regex: '(.+):\d+'
          replacement: '$1:9753'
          targetLabel: __address__
        - targetLabel: job
          replacement: dockline
