{{- if not .Values.existingSecret }}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace (include "berth.name" .)).data | default dict }}
{{- $newKey := randBytes 32 | sha256sum | trunc 40 | printf "e2b_%s" }}
{{- $key := .Values.apiKey | default (get $kept "SANDBOX_API_KEY" | b64dec) | default $newKey }}
{{- $token := .Values.controllerToken | default (get $kept "SANDBOX_CONTROLLER_TOKEN" | b64dec) | default (randAlphaNum 48) }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "berth.name" . }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "berth.labels" (list . "replica") | nindent 4 }}
data:
  SANDBOX_API_KEY: {{ b64enc $key | quote }}
  SANDBOX_CONTROLLER_TOKEN: {{ b64enc $token | quote }}
  SANDBOX_REDIS_URL: {{ b64enc .Values.valkey.url | quote }}
  SANDBOX_DATABASE_URL: {{ b64enc .Values.postgres.url | quote }}
  {{- with .Values.objectStore.accessKeyId }}
  SANDBOX_OBJECT_STORE_ACCESS_KEY_ID: {{ b64enc . | quote }}
  {{- end }}
  {{- with .Values.objectStore.secretAccessKey }}
  SANDBOX_OBJECT_STORE_SECRET_ACCESS_KEY: {{ b64enc . | quote }}
  {{- end }}
{{- end }}
