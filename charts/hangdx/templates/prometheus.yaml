{{- /* SPDX-License-Identifier: MIT */}}
{{- $name := include "hangdx.name" . }}
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  labels: {{ merge (include "hangdx.labels" . | fromYaml) .Values.serviceMonitor.labels | toJson }}
spec:
  jobLabel: app.kubernetes.io/name # the rules expect the job "hangdx"
  selector:
    matchLabels: {{- include "hangdx.labels" . | nindent 6 }}
  endpoints:
    - port: http
      interval: {{ .Values.serviceMonitor.interval }}
      authorization:
        credentials: { name: {{ $name }}-token, key: token }
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  labels: {{ merge (include "hangdx.labels" . | fromYaml) .Values.prometheusRule.labels | toJson }}
spec: {{ .Files.Get "files/alerts.yml" | fromYaml | toJson }}
{{- end }}
