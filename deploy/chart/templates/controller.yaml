{{- $name := printf "%s-controller" (include "berth.name" .) }}
{{- $me := list . "controller" }}
{{- $mine := .Values.controller }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "berth.labels" $me | nindent 4 }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "berth.labels" $me | nindent 4 }}
data:
  pod.json: {{ toJson .Values.workers.pod | quote }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "berth.labels" $me | nindent 4 }}
spec:
  selector: {{- include "berth.selector" $me | nindent 4 }}
  ports:
    - {name: http, port: 7711, targetPort: http}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "berth.labels" $me | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "berth.selector" $me | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {{- include "berth.selector" (list . "replica") | nindent 14 }}
      ports: [{port: 7711}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "berth.labels" $me | nindent 4 }}
spec:
  # Never two: a delete must reach the process that is creating that worker.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "berth.selector" $me | nindent 6 }}
  template:
    metadata:
      labels: {{- include "berth.labels" $me | nindent 8 }}
      annotations:
        berth/inputs: {{ list .Values.controllerToken .Values.workers.pod | toJson | sha256sum | quote }}
    spec:
      {{- include "berth.pod" (list . $mine) | nindent 6 }}
      serviceAccountName: {{ $name }}
      terminationGracePeriodSeconds: 5
      containers:
        - name: controller
          {{- include "berth.container" (list . $mine) | nindent 10 }}
          args: [controller, --backend=kubernetes, "--listen=0.0.0.0:7711"]
          ports:
            - {name: http, containerPort: 7711}
          env:
            - {name: SANDBOX_KUBERNETES_NAMESPACE, value: {{ include "berth.workersNamespace" . | quote }}}
            - {name: SANDBOX_WORKER_RUNTIME_CLASS, value: {{ quote .Values.workers.runtimeClass }}}
            - {name: SANDBOX_WORKER_POD_FILE, value: /etc/berth/pod.json}
            {{- include "berth.secretEnv" (list . "SANDBOX_CONTROLLER_TOKEN") | indent 12 }}
            {{- range $setting, $value := .Values.settings }}
            {{- if regexMatch "^SANDBOX_(WORKER_.*|KUBERNETES_.*|LOG_.*|PYTHON_PRELOAD|DEPLOYMENT_ID)$" $setting }}
            {{- include "berth.env" (dict $setting $value) | indent 12 }}
            {{- end }}
            {{- end }}
          volumeMounts:
            - {name: pod, mountPath: /etc/berth, readOnly: true}
      volumes:
        - name: pod
          configMap: {name: {{ $name }}}
