{{- $monitor := .Values.serviceMonitor -}}
{{- if $monitor.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- include "rdcd.metadata" (list . "" $monitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "rdcd.selector" . | nindent 6 }}
  endpoints:
    - port: metrics
      scheme: {{ if include "rdcd.metricsTLS" . }}https{{ else }}http{{ end }}
      interval: {{ toJson $monitor.interval }}
      honorLabels: true
      relabelings:
        - action: replace
          sourceLabels: [__meta_kubernetes_pod_node_name]
          targetLabel: node
        # A pod's address means nothing on a dashboard, and would start new series at each rollout.
        - action: replace
          sourceLabels: [__meta_kubernetes_pod_node_name]
          targetLabel: instance
        # These name rdcd's own pod, which would seem to hold every GPU that has no workload.
        - action: labeldrop
          regex: namespace|pod|container
        {{- with $monitor.relabelings }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- range $key := list "tlsConfig" "basicAuth" "metricRelabelings" }}
      {{- with get $monitor $key }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
{{- end }}
