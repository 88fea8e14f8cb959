apiVersion: v1
kind: Service
metadata: {{- include "rdcd.metadata" (list . "" dict) | nindent 2 }}
spec:
  # Each pod speaks for its own node, so there is nothing to balance.
  clusterIP: None
  selector: {{- include "rdcd.selector" . | nindent 4 }}
  ports:
    - name: metrics
      port: {{ int .Values.metrics.port }}
      targetPort: metrics
    {{- if include "rdcd.grpcOpen" . }}
    - name: grpc
      port: 50051
      targetPort: grpc
    {{- end }}
