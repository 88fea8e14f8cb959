{{- if .Values.prometheusRule.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "rdcd.metadata" (list . "" .Values.prometheusRule.labels) | nindent 2 }}
spec: {{- include "rdcd.linkedFile" (list . "rules.yaml") | nindent 2 }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "rdcd.metadata" (list . "-fleet" .Values.prometheusRule.labels) | nindent 2 }}
spec: {{- include "rdcd.linkedFile" (list . "fleet.yaml") | nindent 2 }}
{{- end }}
