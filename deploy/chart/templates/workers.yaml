{{- $namespace := include "berth.workersNamespace" . }}
{{- $controller := printf "%s-controller" (include "berth.name" .) }}
{{- $labels := include "berth.labels" (list . "worker") }}
{{- if .Values.workers.createNamespace }}
# The right to make pods is the right to mount any Secret of their namespace, so workers get one
# that has none. The label keeps the controller from making a pod that could take the node.
apiVersion: v1
kind: Namespace
metadata:
  name: {{ quote $namespace }}
  labels: {{- $labels | nindent 4 }}
    pod-security.kubernetes.io/enforce: restricted
---
{{- end }}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $controller }}
  namespace: {{ quote $namespace }}
  labels: {{- $labels | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, delete, get, list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $controller }}
  namespace: {{ quote $namespace }}
  labels: {{- $labels | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $controller }}}
subjects:
  - {kind: ServiceAccount, name: {{ $controller }}, namespace: {{ quote .Release.Namespace }}}
---
# For every pod there, whatever its labels. With no rule for egress, there is none.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "berth.name" . }}-workers
  namespace: {{ quote $namespace }}
  labels: {{- $labels | nindent 4 }}
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: {{ quote .Release.Namespace }}
          podSelector:
            matchLabels: {{- include "berth.selector" (list . "replica") | nindent 14 }}
      ports: [{port: 49900}]
