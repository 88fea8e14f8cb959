{{/* Suffixes are added to this name, and a Service's may not start with a digit or hold a dot. */}}
{{- define "rdcd.name" -}}
{{- ternary .Release.Name (print "rdcd-" .Release.Name) (hasPrefix "rdcd" .Release.Name) | replace "." "-" -}}
{{- end }}

{{- define "rdcd.selector" -}}
app.kubernetes.io/name: rdcd
app.kubernetes.io/instance: {{ .Release.Name | toJson }}
{{- end }}

{{/* Takes the root and more labels, which cannot displace the chart's. */}}
{{- define "rdcd.labels" -}}
{{- $root := first . -}}
{{- $own := include "rdcd.selector" $root | fromYaml -}}
{{- merge $own (dict "app.kubernetes.io/managed-by" $root.Release.Service) (default dict (last .)) | toYaml -}}
{{- end }}

{{/* Takes the root, the name's suffix and more labels. */}}
{{- define "rdcd.metadata" -}}
{{- $root := first . -}}
name: {{ print (include "rdcd.name" $root) (index . 1) | toJson }}
namespace: {{ $root.Release.Namespace | toJson }}
labels: {{- include "rdcd.labels" (list $root (last .)) | nindent 2 }}
{{- end }}

{{- define "rdcd.image" -}}
{{- $hint := "no rdcd image is published: build the Dockerfile, push it, and set image.repository and image.tag" -}}
{{- required $hint .repository -}}
{{- if or .tag (not .digest) }}:{{ required $hint .tag }}{{ end -}}
{{- with .digest }}@{{ . }}{{ end -}}
{{- end }}

{{- define "rdcd.metricsTLS" }}{{ if and .Values.tls.secretName .Values.tls.metrics }}true{{ end }}{{ end }}
{{- define "rdcd.grpcTLS" }}{{ if and .Values.tls.secretName .Values.tls.grpc }}true{{ end }}{{ end }}
{{- define "rdcd.grpcOpen" }}{{ if or (include "rdcd.grpcTLS" .) (get (default dict .Values.config) "allow-plaintext") }}true{{ end }}{{ end }}

{{/* An upgrade with --reuse-values may lack these values. */}}
{{- define "rdcd.nodeCondition" }}{{ if (default dict .Values.nodeCondition).enabled }}true{{ end }}{{ end }}
{{- define "rdcd.nodeTaint" }}{{ if (default dict .Values.nodeTaint).enabled }}true{{ end }}{{ end }}
{{- define "rdcd.podMetadata" }}{{ with .Values.podMetadata }}{{ if or .uid .labels }}true{{ end }}{{ end }}{{ end }}
{{- define "rdcd.getsPods" }}{{ if and (include "rdcd.podMetadata" .) (dig "apiServer" true (default dict .Values.podMetadata)) }}true{{ end }}{{ end }}
{{- define "rdcd.changesNodes" }}{{ or (include "rdcd.nodeCondition" .) (include "rdcd.nodeTaint" .) }}{{ end }}
{{- define "rdcd.usesAPI" }}{{ or (include "rdcd.changesNodes" .) (include "rdcd.getsPods" .) }}{{ end }}

{{/* The exporter-toolkit file, or nothing. */}}
{{- define "rdcd.webConfig" -}}
{{- $web := dict -}}
{{- if include "rdcd.metricsTLS" . -}}
{{- $_ := set $web "tls_server_config" (dict "cert_file" "/etc/rdcd/tls/tls.crt" "key_file" "/etc/rdcd/tls/tls.key") -}}
{{- end -}}
{{- with .Values.metrics.basicAuthUsers }}{{ $_ := set $web "basic_auth_users" . }}{{ end -}}
{{- with $web }}{{ toYaml . }}{{ end -}}
{{- end }}

{{/*
Takes the root and a path. A password covers the probes' paths too, and must not
stand in the pod's spec, so then the probe asks over the Unix socket.
*/}}
{{- define "rdcd.probe" -}}
{{- $root := first . -}}
{{- if $root.Values.metrics.basicAuthUsers -}}
exec:
  command: [/usr/bin/rdcd, status, --timeout=4s]
{{- else -}}
httpGet:
  path: {{ last . }}
  port: metrics
  scheme: {{ if include "rdcd.metricsTLS" $root }}HTTPS{{ else }}HTTP{{ end }}
{{- end }}
timeoutSeconds: 5
{{- end }}

{{/* Takes the root and the name of a link in files/. */}}
{{- define "rdcd.linkedFile" -}}
{{- $text := (first .).Files.Get (print "files/" (last .)) -}}
{{- if or (not $text) (hasPrefix "../" $text) -}}
{{- fail (printf "files/%s must be a symbolic link into deploy/; clone with core.symlinks=true, or use a packaged chart" (last .)) -}}
{{- end -}}
{{- $text -}}
{{- end }}
