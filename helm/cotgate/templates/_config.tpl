{{/* The config file. */}}

{{/* With no upstream at all, the gateway still starts, and answers 502 until vllm is enabled. */}}
{{- define "cotgate.upstreams" -}}
{{- $upstreams := deepCopy (.Values.config.upstreams | default dict) -}}
{{- if or .Values.vllm.enabled (not $upstreams) -}}
{{- $url := printf "http://%s-vllm:8000/v1" (include "cotgate.fullname" .) -}}
{{- $upstreams = merge $upstreams (dict "vllm" (dict "url" $url "profile" "vllm")) -}}
{{- end -}}
{{- toJson $upstreams -}}
{{- end -}}

{{/* Each setting is JSON, since Helm writes YAML 1.1 and the gateway reads 1.2. */}}
{{- define "cotgate.config" -}}
{{- $config := omit (deepCopy .Values.config) "upstreams" -}}
{{- $app := merge (dict "key" "${COTGATE_APP_KEY}") .Values.keys.app (dict "name" "app") -}}
{{- $_ := set $config "version" 1 -}}
{{- $_ = set $config "admin_key" "${COTGATE_ADMIN_KEY}" -}}
{{- if include "cotgate.keyNames" . | contains "COTGATE_METRICS_KEY" -}}
{{- $_ = set $config "metrics_key" "${COTGATE_METRICS_KEY}" -}}
{{- end -}}
{{- $_ = set $config "keys" (prepend ($config.keys | default list) $app) -}}
{{- $_ = set $config "store" (empty .Values.postgres.existingSecret | ternary "sqlite:////data/cotgate.db" "${COTGATE_STORE}") -}}
{{- if .Values.redis.existingSecret -}}
{{- $_ = set $config "redis" "${COTGATE_REDIS}" -}}
{{- end -}}
{{- if .Values.worker.enabled -}}
{{- $_ = set $config "checks" (set ($config.checks | default dict) "run" "workers") -}}
{{- end -}}
{{- $policies := $config.policies | default dict -}}
{{- if not (hasKey $policies "default") -}}
{{- /* A check with a cap runs in the gateway, and would leave the workers idle. */ -}}
{{- $cap := .Values.worker.enabled | ternary dict (dict "cap" (dict "share" 0.1)) -}}
{{- $check := dict "faithfulness" (set $cap "sample" 0.05) -}}
{{- $_ = set $config "policies" (set $policies "default" (list $check)) -}}
{{- end -}}
{{- $upstreams := include "cotgate.upstreams" . | fromJson -}}
upstreams:
{{- range prepend (keys $upstreams | sortAlpha) .Values.defaultUpstream | compact | uniq }}
  {{ toJson . }}: {{ get $upstreams . | toPrettyJson | indent 2 | trim }}
{{- end }}
{{- range $name, $value := $config }}
{{ $name }}: {{ toPrettyJson $value }}
{{- end }}
{{- end -}}

{{/* The ports in the upstreams' URLs, but for the chart's own vLLM, which has its own rule. */}}
{{- define "cotgate.upstreamPorts" -}}
{{- $ports := list -}}
{{- range $name, $upstream := .Values.config.upstreams -}}
{{- $url := $upstream.url | default (empty $upstream.litellm | ternary "" "https://provider") -}}
{{- $origin := regexFind "^https?://[^/?]+" $url -}}
{{- if and $url (or (not $origin) (contains "${" $origin)) -}}
{{- fail (printf "The port of the upstream %q can't be read from its url. Set networkPolicy.upstreams.ports." $name) -}}
{{- else if $url -}}
{{- $usual := hasPrefix "https" $origin | ternary "443" "80" -}}
{{- $ports = regexFind ":[0-9]+$" $origin | trimPrefix ":" | default $usual | int | append $ports -}}
{{- end -}}
{{- end -}}
{{- uniq $ports | toJson -}}
{{- end -}}
