{{- include "rdcd.check" . -}}
{{- $v := .Values -}}
{{- $sensors := eq $v.tier "sensors" -}}
{{- $grpcOpen := include "rdcd.grpcOpen" . -}}
{{- $volumes := include "rdcd.volumes" . | fromYaml -}}
{{- $checksum := list $v.config (include "rdcd.webConfig" .) | toJson | sha256sum -}}
{{- $tolerations := default list $v.tolerations -}}
{{- if include "rdcd.nodeTaint" . -}}
{{- /* Otherwise a replaced pod could not return to remove the taint. */ -}}
{{- $tolerations = append $tolerations (dict "key" "rdcd/gpu-failed" "operator" "Exists" "effect" "NoSchedule") -}}
{{- end -}}
apiVersion: apps/v1
kind: DaemonSet
metadata: {{- include "rdcd.metadata" (list . "" dict) | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "rdcd.selector" . | nindent 6 }}
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: {{ toJson $v.maxUnavailable }}
  template:
    metadata:
      labels: {{- include "rdcd.labels" (list . $v.podLabels) | nindent 8 }}
      annotations: {{- merge (dict "checksum/config" $checksum) (default dict $v.podAnnotations) | toYaml | nindent 8 }}
    spec:
      {{- if include "rdcd.usesAPI" . }}
      serviceAccountName: {{ include "rdcd.name" . | toJson }}
      automountServiceAccountToken: true
      {{- else }}
      automountServiceAccountToken: false
      {{- end }}
      enableServiceLinks: false
      hostPID: {{ not $sensors }}
      {{- if and $v.nvidia.enabled $v.nvidia.runtimeClassName }}
      runtimeClassName: {{ toJson $v.nvidia.runtimeClassName }}
      {{- end }}
      {{- range $key := list "imagePullSecrets" "priorityClassName" "nodeSelector" "affinity" }}
      {{- with get $v $key }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- with $tolerations }}
      tolerations: {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
        - name: rdcd
          image: {{ include "rdcd.image" $v.image | toJson }}
          imagePullPolicy: {{ toJson $v.image.pullPolicy }}
          args:
            - --metrics-address=:{{ int $v.metrics.port }}
            - --grpc-socket=/run/rdcd/grpc.sock
            {{- if $grpcOpen }}
            - --grpc-address=:50051
            {{- end }}
            {{- if get $volumes "amd-health" }}
            - --amd-health-socket=/var/lib/amd-metrics-exporter/amdgpu_device_metrics_exporter_grpc.socket
            {{- end }}
            {{- if include "rdcd.nodeCondition" . }}
            - --node-condition
            {{- end }}
            {{- if include "rdcd.nodeTaint" . }}
            - --node-taint
            {{- end }}
            {{- with $v.podMetadata }}
            {{- if .uid }}
            - --pod-uid
            {{- end }}
            {{- with .labels }}
            - {{ print "--pod-labels=" (join "," .) | toJson }}
            {{- end }}
            {{- end }}
            {{- if $volumes.web }}
            - --web-config-file=/etc/rdcd/web/web.yaml
            {{- end }}
            {{- if include "rdcd.grpcTLS" . }}
            - --tls-cert=/etc/rdcd/tls/tls.crt
            - --tls-key=/etc/rdcd/tls/tls.key
            {{- end }}
            {{- if $v.tls.clientCASecretName }}
            - --tls-client-ca=/etc/rdcd/client-ca/ca.crt
            {{- end }}
          env:
            - name: RDCD_NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            # As variables, these also reach rdcd status and rdcd doctor under kubectl exec.
            - name: RDCD_SERVER
              value: /run/rdcd/grpc.sock
            - name: RDCD_CONFIG
              value: /etc/rdcd/config/rdcd.yaml
            {{- if not $sensors }}
            - name: RDCD_HOST_ROOT
              value: /host
            {{- end }}
            {{- if $v.nvidia.enabled }}
            - name: NVIDIA_VISIBLE_DEVICES
              value: all
            - name: NVIDIA_DRIVER_CAPABILITIES
              value: utility
            {{- end }}
            {{- with $v.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - name: metrics
              containerPort: {{ int $v.metrics.port }}
            {{- if $grpcOpen }}
            - name: grpc
              containerPort: 50051
            {{- end }}
          startupProbe: {{- include "rdcd.probe" (list . "/healthz") | nindent 12 }}
            periodSeconds: 2
            failureThreshold: 60
          readinessProbe: {{- include "rdcd.probe" (list . "/readyz") | nindent 12 }}
            periodSeconds: 10
          livenessProbe: {{- include "rdcd.probe" (list . "/healthz") | nindent 12 }}
            periodSeconds: 20
          resources: {{- toYaml $v.resources | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          {{- /* The default lies in /dev, which may be the host's. */}}
          terminationMessagePath: /tmp/termination-log
          securityContext:
            readOnlyRootFilesystem: true
            runAsNonRoot: {{ $sensors }}
            runAsUser: {{ ternary 65532 0 $sensors }}
            runAsGroup: {{ ternary 65532 0 $sensors }}
            {{- if eq $v.tier "devices" }}
            privileged: true
            {{- else }}
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
            seccompProfile:
              type: RuntimeDefault
            {{- end }}
            {{- with $v.seLinuxOptions }}
            seLinuxOptions: {{- toYaml . | nindent 14 }}
            {{- end }}
          volumeMounts:
            {{- range $name, $volume := $volumes }}
            - name: {{ $name }}
              mountPath: {{ $volume.at }}
              readOnly: {{ not $volume.writable }}
            {{- end }}
            {{- with $v.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        {{- range $name, $volume := $volumes }}
        - name: {{ $name }}
          {{- toYaml $volume.source | nindent 10 }}
        {{- end }}
        {{- with $v.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
