{{- if include "rdcd.usesAPI" . -}}
{{- $name := include "rdcd.name" . -}}
{{- /* Releases of one name in two namespaces must not share a cluster-wide object. */ -}}
{{- $clusterName := print $name "." .Release.Namespace -}}
{{- $labels := include "rdcd.labels" (list . dict) -}}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "rdcd.metadata" (list . "" dict) | nindent 2 }}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ toJson $clusterName }}
  labels: {{- $labels | nindent 4 }}
rules:
  {{- if include "rdcd.getsPods" . }}
  - apiGroups: [""]
    verbs: [get]
    resources: [pods]
  {{- end }}
  {{- if include "rdcd.changesNodes" . }}
  - apiGroups: [""]
    verbs: [get, patch]
    resources:
      {{- if include "rdcd.nodeCondition" . }}
      - nodes/status
      {{- end }}
      {{- if include "rdcd.nodeTaint" . }}
      - nodes
      {{- end }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ toJson $clusterName }}
  labels: {{- $labels | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ toJson $clusterName }}}
subjects:
  - {kind: ServiceAccount, name: {{ toJson $name }}, namespace: {{ toJson .Release.Namespace }}}
{{- if and (include "rdcd.changesNodes" .) (.Capabilities.APIVersions.Has "admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy") }}
---
# RBAC cannot limit each pod of a DaemonSet to its own node. This does.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ toJson $clusterName }}
  labels: {{- $labels | nindent 4 }}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes, nodes/status]}
  matchConditions:
    - name: is-rdcd
      expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:{{ $name }}"
  validations:
    - expression: object.metadata.name in request.userInfo.extra[?"authentication.kubernetes.io/node-name"].orValue([])
      message: rdcd may change only the node that its pod runs on
    - expression: object.metadata.?labels == oldObject.metadata.?labels && object.metadata.?annotations == oldObject.metadata.?annotations
      message: rdcd may not change a node's labels or annotations
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ toJson $clusterName }}
  labels: {{- $labels | nindent 4 }}
spec:
  policyName: {{ toJson $clusterName }}
  validationActions: [Deny]
{{- end }}
{{- end }}
