# SPDX-License-Identifier: MIT
# ../README.md has the steps: the image to build, and the keys to make.
apiVersion: v1
kind: Namespace
metadata:
  name: hangdx
  labels:
    pod-security.kubernetes.io/enforce: privileged # for the agent's hostPID and capabilities
---
apiVersion: v1
kind: Service
metadata: {name: coordinator, namespace: hangdx}
spec:
  selector: {app: hangdx-coordinator}
  ports: [{name: hangdx, port: 7400}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: coordinator, namespace: hangdx}
spec:
  serviceName: coordinator
  replicas: 1
  selector:
    matchLabels: {app: hangdx-coordinator}
  template:
    metadata:
      labels: {app: hangdx-coordinator}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: coordinator
          image: registry.example.com/hangdx:0.1.0
          args: [coordinator, --listen, "tcp://*:7400", --listen, "ipc:///tmp/socket"]
          env:
            - {name: HANGDX_STATE_DIR, value: /state/hangdx}
            - {name: HANGDX_COORDINATOR, value: "ipc:///tmp/socket"} # for `kubectl exec`
          ports: [{containerPort: 7400}]
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 8Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /state}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent, namespace: hangdx}
spec:
  selector:
    matchLabels: {app: hangdx-agent}
  template:
    metadata:
      labels: {app: hangdx-agent}
    spec:
      hostPID: true
      automountServiceAccountToken: false
      enableServiceLinks: false
      tolerations: [{key: nvidia.com/gpu, operator: Exists}]
      containers:
        - name: agent
          image: registry.example.com/hangdx:0.1.0
          args: [agent, --key, /etc/hangdx/agent.key, --spool-dir, /spool]
          env:
            - {name: HANGDX_COORDINATOR, value: "tcp://coordinator.hangdx.svc:7400"}
            - name: HANGDX_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            # NVIDIA's runtime then adds nvidia-smi, and no GPU is taken from the jobs.
            - {name: NVIDIA_VISIBLE_DEVICES, value: all}
            - {name: NVIDIA_DRIVER_CAPABILITIES, value: utility}
          resources:
            requests: {cpu: 50m, memory: 128Mi}
            limits: {memory: 4Gi}
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            # The runtime's profiles let a container read only processes under the same profile,
            # and some refuse bpf() and perf_event_open() without SYS_ADMIN.
            appArmorProfile: {type: Unconfined}
            seccompProfile: {type: Unconfined}
            capabilities:
              drop: [ALL]
              add:
                [BPF, PERFMON, SYS_PTRACE, DAC_READ_SEARCH, CHECKPOINT_RESTORE, SETUID, SETGID, KILL]
          volumeMounts:
            - {name: key, mountPath: /etc/hangdx, readOnly: true}
            - {name: spool, mountPath: /spool}
      volumes:
        - {name: key, secret: {secretName: agent-key, defaultMode: 0400}}
        - {name: spool, emptyDir: {}}
