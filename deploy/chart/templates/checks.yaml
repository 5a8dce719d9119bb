{{- /* Makes nothing. It names everything that is wrong with the values at once. */ -}}
{{- $v := .Values }}
{{- $faults := list }}

{{- $needed := dict "image" $v.image "workers.image" $v.workers.image "objectStore.url" $v.objectStore.url }}
{{- range $name, $value := $needed }}
  {{- if not $value }}
    {{- $faults = append $faults (printf "set %s" $name) }}
  {{- end }}
{{- end }}

{{- $secrets := dict "valkey.url" $v.valkey.url "postgres.url" $v.postgres.url "apiKey" $v.apiKey "controllerToken" $v.controllerToken "objectStore.accessKeyId" $v.objectStore.accessKeyId "objectStore.secretAccessKey" $v.objectStore.secretAccessKey }}
{{- range $name, $value := $secrets }}
  {{- if and $value $v.existingSecret }}
    {{- $faults = append $faults (printf "%s would be ignored: put it into the existingSecret" $name) }}
  {{- else if and (hasSuffix ".url" $name) (not $value) (not $v.existingSecret) }}
    {{- $faults = append $faults (printf "set %s, or existingSecret" $name) }}
  {{- end }}
{{- end }}
{{- if and $v.controllerToken (lt (len $v.controllerToken) 16) }}
  {{- $faults = append $faults "controllerToken needs 16 characters or more" }}
{{- end }}

{{- if eq (include "berth.workersNamespace" .) .Release.Namespace }}
  {{- $faults = append $faults "workers.namespace must not be the release's: whoever makes pods there can read its secrets" }}
{{- end }}

{{- $own := "^SANDBOX_(LISTEN|STATE_DIR|TLS_.*|API_KEY|(REDIS|DATABASE|REPLICA)_URL|CONTROLLER_(URL|TOKEN)|(LEASE|WORKSPACE)_BACKEND|DRAIN_SECONDS|OBJECT_STORE_(URL|REGION|.*ACCESS_KEY.*)|KUBERNETES_NAMESPACE|WORKER_(IMAGE|RUNTIME_CLASS|POD_FILE))$" }}
{{- range $name, $_ := $v.settings }}
  {{- if regexMatch $own $name }}
    {{- $faults = append $faults (printf "settings.%s is the chart's to decide; see values.yaml" $name) }}
  {{- end }}
{{- end }}

{{- if $faults }}
  {{- fail (printf "\n  - %s" (join "\n  - " $faults)) }}
{{- end }}
