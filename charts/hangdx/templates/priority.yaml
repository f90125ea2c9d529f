{{- /* SPDX-License-Identifier: MIT */}}
{{- if and .Values.priorityClass.create (not .Values.priorityClass.name) }}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ include "hangdx.clusterName" . }}
  labels: {{- include "hangdx.labels" . | nindent 4 }}
value: {{ int .Values.priorityClass.value }}
preemptionPolicy: Never # installing hangdx must not end a job
description: Keeps hangdx running on a node that is short of memory.
{{- end }}
