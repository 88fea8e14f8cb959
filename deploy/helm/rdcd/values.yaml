# How much of the node rdcd may see. The default is a PRIVILEGED container.
#   sensors    no root and no host mount. Sensors of whole GPUs; no pods, no AMD partitions
#   workloads  root without capabilities, host PIDs, read-only host mounts. Adds the pods on whole GPUs
#   devices    privileged, with the host's /dev. Adds the kernel log, AMD partitions and their pods, HIP, HSA and the profiler
tier: devices

# No image is published: build the Dockerfile, push it, and name it here.
image:
  repository: ""
  tag: ""
  # sha256:..., in place of the tag or beside it.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# rdcd's config file, with the keys that rdcd --help lists. A change restarts the pods.
#   config: {fields: [default, profiler], labels: {cluster: east}}
config: {}

# Directories of the node. One that a node lacks is made, empty.
host:
  # MicroK8s: /var/snap/microk8s/common/var/lib/kubelet. k0s: /var/lib/k0s/kubelet.
  kubeletRoot: /var/lib/kubelet
  # The names of its subdirectories tell which pod a process is in. Empty mounts nothing.
  podLogs: /var/log/pods
  # A ROCm to mount at /opt/rocm, for an image that has none.
  rocm: ""
  # Keeps jobs, faults, incidents and acknowledgements across restarts, in the upper tiers. Empty keeps them in memory.
  state: /var/lib/rdcd
  # Gets the daemon's socket, grpc.sock, for clients on the node. Empty keeps it in the pod.
  run: ""

# Keeps the condition GPUProblem of each node current. Grants get and patch on nodes/status.
nodeCondition:
  enabled: false

# Taints a node with rdcd/gpu-failed:NoSchedule while it has a failed GPU. Grants get and patch on nodes.
nodeTaint:
  enabled: false

# Adds these to each pod's workload series and record.
podMetadata:
  uid: false
  # Keys of pod labels, such as team.
  labels: []
  # Grants get on pods. From Kubernetes 1.37 the kubelet tells, and this can be false.
  apiServer: true

amdDevicePlugin:
  # Tells AMD's device plugin of failed GPUs, in place of device-metrics-exporter.
  # The plugin asks only if it runs with -pulse above 0, which is not its default.
  enabled: false

nvidia:
  # Asks NVIDIA's container runtime for NVML and every GPU, without allocating any.
  enabled: false
  # Empty where that runtime is the nodes' default.
  runtimeClassName: nvidia

metrics:
  port: 5000
  # User names and bcrypt hashes of their passwords.
  basicAuthUsers: {}

tls:
  # A Secret with tls.crt and tls.key. Empty means no TLS, and gRPC inside the pod only.
  secretName: ""
  grpc: true
  metrics: true
  # A Secret with ca.crt. Every gRPC client then needs a certificate from it, and is an operator.
  clientCASecretName: ""

serviceMonitor:
  enabled: false
  # What your Prometheus selects monitors by, such as release: kube-prometheus-stack.
  labels: {}
  interval: 30s
  # As in a ServiceMonitor's endpoint.
  tlsConfig: {}
  basicAuth: {}
  relabelings: []
  metricRelabelings: []

prometheusRule:
  enabled: false
  labels: {}

# A ConfigMap for Grafana's dashboard sidecar.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"
  annotations: {}

# Keep the memory limit above worker-memory (1GiB), so that rdcd restarts a
# leaking worker before the kernel kills the pod.
resources:
  requests:
    cpu: 50m
    memory: 128Mi
  limits:
    memory: 2Gi

# GPU nodes are often tainted, and a sick one most needs watching.
tolerations:
  - operator: Exists
nodeSelector:
  kubernetes.io/os: linux
affinity: {}
priorityClassName: ""
maxUnavailable: 10%
podLabels: {}
podAnnotations: {}
seLinuxOptions: {}
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
