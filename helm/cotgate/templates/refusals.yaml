{{- /* Values that would install, and then lose records or limits. This file renders nothing. */ -}}
{{- $several := gt (include "cotgate.mostReplicas" .Values.gateway | int) 1 -}}

{{- if not .Values.postgres.existingSecret -}}
{{- if $several -}}
{{- fail "Several gateways need PostgreSQL, since a SQLite store belongs to one pod. Set postgres.existingSecret." -}}
{{- end -}}
{{- if .Values.worker.enabled -}}
{{- fail "Workers need PostgreSQL, which holds their queue. Set postgres.existingSecret." -}}
{{- end -}}
{{- end -}}

{{- if and $several (not .Values.redis.existingSecret) (not .Values.redis.allowSeparateLimits) -}}
{{- fail "Without Redis, each gateway would grant a key its whole limit. Set redis.existingSecret, or redis.allowSeparateLimits." -}}
{{- end -}}

{{- range $setting, $value := dict "store" "postgres.existingSecret" "redis" "redis.existingSecret" "admin_key" "keys.existingSecret" -}}
{{- if hasKey $.Values.config $setting -}}
{{- fail (printf "The chart sets config.%s, so that no secret is in a ConfigMap. Use %s." $setting $value) -}}
{{- end -}}
{{- end -}}
{{- if and (hasKey .Values.config "metrics_key") (include "cotgate.keyNames" . | contains "COTGATE_METRICS_KEY") -}}
{{- fail "The chart sets config.metrics_key, from COTGATE_METRICS_KEY in the Secret of its keys." -}}
{{- end -}}
{{- if hasKey (.Values.config.checks | default dict) "run" -}}
{{- fail "The chart sets config.checks.run, so that checks never wait for workers that do not exist. Use worker.enabled." -}}
{{- end -}}

{{- $upstreams := include "cotgate.upstreams" . | fromJson -}}
{{- if and (or .Values.defaultUpstream (gt (len $upstreams) 1)) (not (hasKey $upstreams .Values.defaultUpstream)) -}}
{{- fail (printf "Helm does not keep the order of config.upstreams. Set defaultUpstream to one of: %s." (keys $upstreams | sortAlpha | join ", ")) -}}
{{- end -}}

{{- range $name := list "gateway" "worker" -}}
{{- $scaling := (get $.Values $name).autoscaling -}}
{{- if and $scaling.enabled (gt (int $scaling.minReplicas) (int $scaling.maxReplicas)) -}}
{{- fail (printf "%s.autoscaling.minReplicas is over its maxReplicas." $name) -}}
{{- end -}}
{{- end -}}

{{- $scaling := .Values.worker.autoscaling -}}
{{- if and .Values.worker.enabled $scaling.enabled (eq $scaling.kind "keda") -}}
{{- if not $scaling.prometheusUrl -}}
{{- fail "KEDA reads the queue's depth from Prometheus. Set worker.autoscaling.prometheusUrl." -}}
{{- end -}}
{{- if not (or $scaling.query .Values.serviceMonitor.enabled) -}}
{{- fail "KEDA's query needs the ServiceMonitor's labels. Set serviceMonitor.enabled, or worker.autoscaling.query." -}}
{{- end -}}
{{- end -}}

{{- if and .Values.ingress.enabled (not .Values.ingress.host) -}}
{{- fail "An ingress with no host would take /v1 of every host. Set ingress.host." -}}
{{- end -}}

{{- if and .Values.networkPolicy.enabled .Values.serviceMonitor.enabled (not .Values.networkPolicy.monitoring) -}}
{{- fail "The network policy would keep Prometheus out. Set networkPolicy.monitoring." -}}
{{- end -}}
