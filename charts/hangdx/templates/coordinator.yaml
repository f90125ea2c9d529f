# SPDX-License-Identifier: MIT
{{- $name := include "hangdx.name" . }}
{{- $hang := .Values.onHang }}
{{- $any := ternary "[::]" "*" .Values.ipv6 }}
{{- $disk := .Values.coordinator.persistence }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "hangdx.labels" . | nindent 4 }}
spec:
  selector: {{- include "hangdx.labels" . | nindent 4 }}
    app.kubernetes.io/component: coordinator
  publishNotReadyAddresses: true # a fault of the page must not cut the agents off
  ports:
    - { name: hangdx, port: 7400 }
    - { name: http, port: 7480 }
{{- if and $disk.enabled (not $disk.existingClaim) }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ $name }}
  labels: {{- include "hangdx.labels" . | nindent 4 }}
  annotations: { helm.sh/resource-policy: keep } # it has the history and the keys
spec:
  accessModes: [ReadWriteOnce]
  {{- with $disk.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: { storage: {{ $disk.size }} }
{{- end }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}-coordinator
  labels: {{- include "hangdx.labels" . | nindent 4 }}
spec:
  serviceName: {{ $name }}
  replicas: 1
  podManagementPolicy: Parallel # so that an upgrade replaces a pod that never became ready
  selector:
    matchLabels: {{- include "hangdx.labels" . | nindent 6 }}
      app.kubernetes.io/component: coordinator
  template:
    metadata:
      labels: {{- include "hangdx.labels" . | nindent 8 }}
        app.kubernetes.io/component: coordinator
      annotations: { kubectl.kubernetes.io/default-container: coordinator }
    spec:
      {{- include "hangdx.pod" (list . .Values.coordinator) | nindent 6 }}
      serviceAccountName: {{ $name }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      initContainers:
        - name: keys
          {{- include "hangdx.image" . | nindent 10 }}
          {{- include "hangdx.unprivileged" . | nindent 10 }}
          command: [sh, -c, {{ .Files.Get "files/make-keys" | replace "$(" "$$(" | toJson }}]
          env:
            - { name: HANGDX_STATE_DIR, value: /state/hangdx }
            - { name: NAME, value: {{ $name }} }
            - { name: NAMESPACE, value: {{ quote .Release.Namespace }} }
          resources: {{ toJson .Values.web.resources }}
          volumeMounts:
            - { name: state, mountPath: /state }
            - { name: tmp, mountPath: /tmp }
            - { name: account, mountPath: /var/run/secrets/kubernetes.io/serviceaccount }
      containers:
        - name: coordinator
          {{- include "hangdx.image" . | nindent 10 }}
          {{- include "hangdx.unprivileged" . | nindent 10 }}
          workingDir: /tmp # where `kubectl exec` saves its captures
          args:
            - coordinator
            - --listen=tcp://{{ $any }}:7400
            - --listen=ipc:///run/hangdx/socket
            - --patience={{ .Values.patience }}
            {{- if $hang.event }}
            - --kubernetes-events
            {{- end }}
            {{- if $hang.deletePod }}
            - --kubernetes-delete
            {{- end }}
            {{- if $hang.cordonNode }}
            - --kubernetes-cordon
            {{- end }}
            {{- with $hang.webhookFormat }}
            - --webhook-format={{ . }}
            {{- end }}
            {{- range .Values.coordinator.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - { name: HANGDX_STATE_DIR, value: /state/hangdx }
            - { name: HANGDX_COORDINATOR, value: "ipc:///run/hangdx/socket" } # for `kubectl exec`
            {{- with $hang.webhookSecret }}
            - name: HANGDX_WEBHOOK
              valueFrom: { secretKeyRef: { name: {{ quote . }}, key: url } }
            - name: HANGDX_PAGERDUTY_KEY
              valueFrom: { secretKeyRef: { name: {{ quote . }}, key: pagerduty-key, optional: true } }
            {{- end }}
          ports: [{ name: hangdx, containerPort: 7400 }]
          readinessProbe: { tcpSocket: { port: hangdx }, periodSeconds: 5 }
          resources: {{ toJson .Values.coordinator.resources }}
          volumeMounts:
            - { name: state, mountPath: /state }
            - { name: socket, mountPath: /run/hangdx }
            - { name: tmp, mountPath: /tmp }
            - { name: account, mountPath: /var/run/secrets/kubernetes.io/serviceaccount }
        # It parses HTTP, so it has neither the keys nor the account.
        - name: web
          {{- include "hangdx.image" . | nindent 10 }}
          {{- include "hangdx.unprivileged" . | nindent 10 }}
          args:
            - web
            - --listen={{ $any }}:7480
            - --coordinator=ipc:///run/hangdx/socket
            - --token-file=/etc/hangdx/token
            - --allow-host={{ $name }}
            - --allow-host={{ $name }}.{{ .Release.Namespace }}
            - --allow-host={{ $name }}.{{ .Release.Namespace }}.svc
            - --allow-host={{ $name }}.{{ .Release.Namespace }}.svc.cluster.local
            {{- range .Values.web.allowHosts }}
            - --allow-host={{ . }}
            {{- end }}
          ports: [{ name: http, containerPort: 7480 }]
          readinessProbe: { httpGet: { path: /healthz, port: http }, periodSeconds: 5, timeoutSeconds: 15 }
          livenessProbe: { tcpSocket: { port: http }, periodSeconds: 30 }
          resources: {{ toJson .Values.web.resources }}
          volumeMounts:
            - { name: socket, mountPath: /run/hangdx }
            - { name: state, mountPath: /etc/hangdx/token, subPath: hangdx/token, readOnly: true }
      volumes:
        - name: state
          {{- if $disk.enabled }}
          persistentVolumeClaim: { claimName: {{ $disk.existingClaim | default $name }} }
          {{- else }}
          emptyDir: {}
          {{- end }}
        - { name: socket, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
        - name: account
          projected:
            sources:
              - serviceAccountToken: { path: token }
              - configMap: { name: kube-root-ca.crt }
