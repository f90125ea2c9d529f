# SPDX-License-Identifier: MIT
{{- $name := include "hangdx.name" . }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ $name }}-agent
  labels: {{- include "hangdx.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "hangdx.labels" . | nindent 6 }}
      app.kubernetes.io/component: agent
  updateStrategy:
    rollingUpdate: { maxUnavailable: 10% }
  template:
    metadata:
      labels: {{- include "hangdx.labels" . | nindent 8 }}
        app.kubernetes.io/component: agent
      {{- if semverCompare "<1.30.0-0" .Capabilities.KubeVersion.Version }}
      annotations:
        container.apparmor.security.beta.kubernetes.io/agent: unconfined
      {{- end }}
    spec:
      {{- include "hangdx.pod" (list . .Values.agent) | nindent 6 }}
      hostPID: true
      {{- with .Values.agent.runtimeClassName }}
      runtimeClassName: {{ . }}
      {{- end }}
      containers:
        - name: agent
          {{- include "hangdx.image" . | nindent 10 }}
          args: {{ concat (list "agent" "--key=/etc/hangdx/agent.key" "--spool-dir=/spool") .Values.agent.extraArgs | toJson }}
          env:
            - name: HANGDX_COORDINATOR
              value: tcp://{{ $name }}.{{ .Release.Namespace }}.svc:7400
            - name: HANGDX_NAME
              valueFrom: { fieldRef: { fieldPath: spec.nodeName } }
            # NVIDIA's runtime then adds nvidia-smi, and no GPU is taken from the jobs.
            - { name: NVIDIA_VISIBLE_DEVICES, value: all }
            - { name: NVIDIA_DRIVER_CAPABILITIES, value: utility }
          resources: {{ toJson .Values.agent.resources }}
          securityContext:
            runAsUser: 0
            readOnlyRootFilesystem: true
            {{- if .Values.agent.privileged }}
            privileged: true
            {{- else }}
            # The runtime's profiles let a container read only processes under the same profile.
            seccompProfile: { type: Unconfined }
            {{- if semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version }}
            appArmorProfile: { type: Unconfined }
            {{- end }}
            capabilities: { drop: [ALL], add: {{ toJson .Values.agent.capabilities }} }
            {{- end }}
          volumeMounts:
            - { name: key, mountPath: /etc/hangdx, readOnly: true }
            - { name: spool, mountPath: /spool }
            - { name: cgroups, mountPath: /sys/fs/cgroup, readOnly: true } # to see a frozen rank
      volumes:
        # The pod waits here until the coordinator has made the key.
        - name: key
          secret:
            secretName: {{ $name }}-agent-key
            items: [{ key: agent.key, path: agent.key, mode: 256 }]
        - { name: spool, emptyDir: {} }
        - { name: cgroups, hostPath: { path: /sys/fs/cgroup } }
