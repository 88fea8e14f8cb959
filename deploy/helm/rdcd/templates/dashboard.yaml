{{- if .Values.dashboard.enabled -}}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "rdcd.metadata" (list . "-dashboard" .Values.dashboard.labels) | nindent 2 }}
  annotations: {{- toYaml .Values.dashboard.annotations | nindent 4 }}
data: {{- dict "rdcd.json" (include "rdcd.linkedFile" (list . "dashboard.json")) | toYaml | nindent 2 }}
{{- end }}
