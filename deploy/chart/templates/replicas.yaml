{{- $name := include "berth.name" . }}
{{- $me := list . "replica" }}
{{- $mine := .Values.replicas }}
# No role is bound to it. It is there for a cloud to tie rights on the bucket to.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "berth.labels" $me | nindent 4 }}
  annotations: {{ toJson $mine.serviceAccountAnnotations }}
automountServiceAccountToken: false
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "berth.labels" $me | nindent 4 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "berth.selector" $me | nindent 4 }}
  ports:
    - {name: http, port: {{ .Values.service.port }}, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "berth.labels" $me | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "berth.selector" $me | nindent 6 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "berth.labels" $me | nindent 4 }}
spec:
  replicas: {{ $mine.count }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {{- include "berth.selector" $me | nindent 6 }}
  template:
    metadata:
      labels: {{- include "berth.labels" $me | nindent 8 }}
      annotations:
        berth/secrets: {{ pick .Values "valkey" "postgres" "objectStore" "apiKey" "controllerToken" | toJson | sha256sum | quote }}
        {{- with $mine.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      {{- include "berth.pod" (list . $mine) | nindent 6 }}
      serviceAccountName: {{ $name }}
      terminationGracePeriodSeconds: {{ add $mine.lingerSeconds $mine.drainSeconds $mine.commitSeconds }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "berth.selector" $me | nindent 14 }}
      containers:
        - name: berth
          {{- include "berth.container" (list . $mine) | nindent 10 }}
          args: [serve, "--listen=0.0.0.0:7710"]
          ports:
            - {name: http, containerPort: 7710}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
          lifecycle:
            preStop:
              exec:
                command: [sleep, {{ quote $mine.lingerSeconds }}]
          envFrom:
            - secretRef: {name: {{ include "berth.secret" . | quote }}}
          env:
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            - {name: SANDBOX_REPLICA_URL, value: "http://$(POD_IP):7710"}
            - {name: SANDBOX_CONTROLLER_URL, value: "http://{{ $name }}-controller.{{ .Release.Namespace }}.svc:7711"}
            - {name: SANDBOX_LEASE_BACKEND, value: redis}
            - {name: SANDBOX_WORKSPACE_BACKEND, value: object_store}
            - {name: SANDBOX_OBJECT_STORE_URL, value: {{ quote .Values.objectStore.url }}}
            - {name: SANDBOX_OBJECT_STORE_REGION, value: {{ quote .Values.objectStore.region }}}
            - {name: SANDBOX_WORKER_IMAGE, value: {{ quote .Values.workers.image }}}
            - {name: SANDBOX_DRAIN_SECONDS, value: {{ quote $mine.drainSeconds }}}
            {{- /* Named as well, so that a pod does not start while the Secret lacks one. */}}
            {{- include "berth.secretEnv" (list . "SANDBOX_API_KEY" "SANDBOX_CONTROLLER_TOKEN" "SANDBOX_REDIS_URL" "SANDBOX_DATABASE_URL") | indent 12 }}
            {{- include "berth.env" .Values.settings | indent 12 }}
          volumeMounts:
            - {name: state, mountPath: /var/lib/berth}
            - {name: tmp, mountPath: /tmp}
            {{- with $mine.volumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - {name: state, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        {{- with $mine.volumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
