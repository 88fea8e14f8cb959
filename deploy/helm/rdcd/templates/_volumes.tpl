{{/*
Every volume with its mount. Directories are mounted, never a socket or a file:
a restarted kubelet and a renewed Secret replace theirs.
*/}}
{{- define "rdcd.volumes" -}}
{{- $v := .Values -}}
config:
  at: /etc/rdcd/config
  source: {configMap: {name: {{ include "rdcd.name" . | toJson }}}}
run:
  at: /run/rdcd
  writable: true
{{- with $v.host.run }}
  source: {hostPath: {path: {{ toJson . }}, type: DirectoryOrCreate}}
{{- else }}
  source: {emptyDir: {}}
{{- end }}
{{- if (default dict $v.amdDevicePlugin).enabled }}
amd-health:
  at: /var/lib/amd-metrics-exporter
  writable: true
  source: {hostPath: {path: /var/lib/amd-metrics-exporter, type: DirectoryOrCreate}}
{{- end }}
tmp:
  at: /tmp
  writable: true
  source: {emptyDir: {}}
{{- if include "rdcd.webConfig" . }}
web:
  at: /etc/rdcd/web
  source: {secret: {secretName: {{ print (include "rdcd.name" .) "-web" | toJson }}}}
{{- end }}
{{- with $v.tls.secretName }}
tls:
  at: /etc/rdcd/tls
  source: {secret: {secretName: {{ toJson . }}}}
{{- end }}
{{- with $v.tls.clientCASecretName }}
client-ca:
  at: /etc/rdcd/client-ca
  # The Secret may also hold the authority's key.
  source: {secret: {secretName: {{ toJson . }}, items: [{key: ca.crt, path: ca.crt}]}}
{{- end }}
{{- with $v.host.rocm }}
rocm:
  at: /opt/rocm
  source: {hostPath: {path: {{ toJson . }}, type: DirectoryOrCreate}}
{{- end }}
{{- if ne $v.tier "sensors" }}
host-sys:
  at: /host/sys
  source: {hostPath: {path: /sys, type: Directory}}
host-proc:
  at: /host/proc
  source: {hostPath: {path: /proc, type: Directory}}
pod-resources:
  at: /host/var/lib/kubelet/pod-resources
  source: {hostPath: {path: {{ print $v.host.kubeletRoot "/pod-resources" | clean | toJson }}, type: DirectoryOrCreate}}
{{- if include "rdcd.podMetadata" . }}
pods-api:
  at: /host/var/lib/kubelet/pods-api
  source: {hostPath: {path: {{ print $v.host.kubeletRoot "/pods-api" | clean | toJson }}, type: DirectoryOrCreate}}
{{- end }}
{{- with $v.host.state }}
host-state:
  at: /var/lib/rdcd
  writable: true
  source: {hostPath: {path: {{ toJson . }}, type: DirectoryOrCreate}}
{{- end }}
{{- with $v.host.podLogs }}
pod-logs:
  at: /host/var/log/pods
  source: {hostPath: {path: {{ toJson . }}, type: DirectoryOrCreate}}
{{- end }}
{{- end }}
{{- if eq $v.tier "workloads" }}
# An empty dev makes rdcd status say that the GPUs' device nodes are out of reach.
host-dev:
  at: /host/dev
  source: {emptyDir: {}}
{{- else if eq $v.tier "devices" }}
host-dev:
  at: /host/dev
  source: {hostPath: {path: /dev, type: Directory}}
# The runtime's own /dev would lack the nodes of a driver that loads after the pod starts.
dev:
  at: /dev
  writable: true
  source: {hostPath: {path: /dev, type: Directory}}
{{- end }}
{{- end }}
