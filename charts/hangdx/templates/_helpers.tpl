{{/* SPDX-License-Identifier: MIT */}}

{{- define "hangdx.name" -}}
{{- ternary .Release.Name (printf "%s-hangdx" .Release.Name) (contains "hangdx" .Release.Name) | trunc 40 | trimSuffix "-" -}}
{{- end -}}

{{/* For objects that are in no namespace. */}}
{{- define "hangdx.clusterName" -}}
{{ .Release.Namespace }}-{{ include "hangdx.name" . }}
{{- end -}}

{{- define "hangdx.labels" -}}
app.kubernetes.io/name: hangdx
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "hangdx.image" -}}
image: "{{ required "set image.repository to where you have pushed the image" .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end -}}

{{/* Takes the chart's context and the values of one part. */}}
{{- define "hangdx.pod" -}}
{{- $top := index . 0 }}{{ $part := index . 1 -}}
automountServiceAccountToken: false
enableServiceLinks: false
tolerations: {{ toJson $part.tolerations }}
nodeSelector: {{ toJson $part.nodeSelector }}
affinity: {{ toJson $part.affinity }}
{{- with $top.Values.priorityClass }}
{{- if or .name .create }}
priorityClassName: {{ .name | default (include "hangdx.clusterName" $top) }}
{{- end }}
{{- end }}
{{- with $top.Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- end -}}

{{- define "hangdx.unprivileged" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }
{{- end -}}
