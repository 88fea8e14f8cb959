apiVersion: v1
kind: ConfigMap
metadata: {{- include "rdcd.metadata" (list . "" dict) | nindent 2 }}
data: {{- dict "rdcd.yaml" (default dict .Values.config | toYaml) | toYaml | nindent 2 }}
{{- with include "rdcd.webConfig" . }}
---
apiVersion: v1
kind: Secret
metadata: {{- include "rdcd.metadata" (list $ "-web" dict) | nindent 2 }}
data:
  web.yaml: {{ b64enc . | toJson }}
{{- end }}
