{{/* Refuses values that pass the schema one by one, and cannot work together. */}}
{{- define "rdcd.check" -}}
{{- $v := .Values -}}
{{- $config := $v.config | default dict -}}
{{- if and $v.tls.clientCASecretName (not (include "rdcd.grpcTLS" .)) -}}
{{- fail "tls.clientCASecretName has no effect without tls.secretName and tls.grpc" -}}
{{- end -}}
{{- if and $v.tls.secretName (not (or $v.tls.grpc $v.tls.metrics)) -}}
{{- fail "tls.secretName has no effect without tls.grpc or tls.metrics" -}}
{{- end -}}
{{- if and (get $config "demo") (ne $v.tier "sensors") -}}
{{- fail "config.demo reads nothing from the node; set tier to sensors" -}}
{{- end -}}
{{- if and (get $config "demo") (include "rdcd.changesNodes" .) -}}
{{- fail "config.demo would give made-up health to the scheduler; drop nodeCondition and nodeTaint" -}}
{{- end -}}
{{- if and (get $config "allow-plaintext") (include "rdcd.grpcTLS" .) -}}
{{- fail "config.allow-plaintext has no effect with TLS for gRPC; drop it, or set tls.grpc to false" -}}
{{- end -}}
{{- if and (or $v.host.run (default dict $v.amdDevicePlugin).enabled) (eq $v.tier "sensors") -}}
{{- fail "host.run and amdDevicePlugin write to the node, which needs root; set tier to workloads or devices" -}}
{{- end -}}
{{- if and (get $config "allow-control") (include "rdcd.grpcOpen" .) (not $v.tls.clientCASecretName) -}}
{{- fail "config.allow-control with gRPC open beyond the pod needs tls.clientCASecretName" -}}
{{- end -}}
{{- if and (include "rdcd.podMetadata" .) (eq $v.tier "sensors") -}}
{{- fail "podMetadata has no effect in a tier that sees no pods; set tier to workloads or devices" -}}
{{- end -}}
{{- if $v.serviceMonitor.enabled -}}
{{- if and $v.metrics.basicAuthUsers (not $v.serviceMonitor.basicAuth) -}}
{{- fail "with metrics.basicAuthUsers every scrape would be refused; set serviceMonitor.basicAuth" -}}
{{- end -}}
{{- if and (include "rdcd.metricsTLS" .) (not $v.serviceMonitor.tlsConfig) -}}
{{- fail "Prometheus dials each pod's address, which a certificate cannot know; set ca and serverName in serviceMonitor.tlsConfig" -}}
{{- end -}}
{{- end -}}
{{- end }}
