# SPDX-License-Identifier: MIT
{{- $name := include "hangdx.name" . }}
{{- $hang := .Values.onHang }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  labels: {{- include "hangdx.labels" . | nindent 4 }}
{{- range list "agent-key" "token" }}
---
# The coordinator's pod fills it as it starts.
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}-{{ . }}
  labels: {{- include "hangdx.labels" $ | nindent 4 }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  labels: {{- include "hangdx.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ $name }}-agent-key, {{ $name }}-token]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  labels: {{- include "hangdx.labels" . | nindent 4 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }} }
subjects: [{ kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote .Release.Namespace }} }]
{{- if or $hang.event $hang.deletePod $hang.cordonNode }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "hangdx.clusterName" . }}
  labels: {{- include "hangdx.labels" . | nindent 4 }}
rules:
  {{- if $hang.event }}
  - { apiGroups: [""], resources: [events], verbs: [create] }
  {{- end }}
  {{- if $hang.deletePod }}
  - { apiGroups: [""], resources: [pods], verbs: [delete] }
  {{- end }}
  {{- if $hang.cordonNode }}
  - { apiGroups: [""], resources: [nodes], verbs: [patch] }
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "hangdx.clusterName" . }}
  labels: {{- include "hangdx.labels" . | nindent 4 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ include "hangdx.clusterName" . }} }
subjects: [{ kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote .Release.Namespace }} }]
{{- end }}
