# SPDX-License-Identifier: MIT
image:
  repository: "" # where you have pushed the image of examples/deploy/Containerfile
  tag: "" # by default, the chart's version
  pullPolicy: IfNotPresent
  pullSecrets: [] # names

# How long a stall with no sign of work lasts before it is a hang.
patience: 120s

ipv6: false # true if pods have IPv6 addresses

onHang:
  event: true # a Warning on the culprit's pod
  deletePod: false # if it is blamed with high confidence
  cordonNode: false # if its GPU or its network is blamed with high confidence
  # A Secret of yours with the key "url", and for PagerDuty also "pagerduty-key".
  webhookSecret: ""
  webhookFormat: "" # by default, the address decides

priorityClass:
  create: true # so that agents are not evicted for jobs, and do not evict them
  name: "" # by default, the release's; or give one that exists
  value: 1000000000

agent:
  # An agent reads every process of its node, so it is root there either way. With false it has
  # only the capabilities below, and cannot read the GPUs' Xid errors.
  privileged: true
  capabilities:
    [BPF, PERFMON, SYS_PTRACE, DAC_READ_SEARCH, CHECKPOINT_RESTORE, SETUID, SETGID, KILL, SYS_ADMIN]
  tolerations: [{ operator: Exists }] # a tainted node may be the sick one
  nodeSelector: { kubernetes.io/os: linux }
  affinity: {}
  runtimeClassName: "" # "nvidia", where that is not the default, gives the agent nvidia-smi
  extraArgs: []
  resources:
    requests: { cpu: 50m, memory: 128Mi }
    limits: { memory: 4Gi }

coordinator:
  persistence:
    enabled: true # with false, the history and all keys go with the pod
    existingClaim: ""
    storageClass: ""
    size: 10Gi
  tolerations: []
  nodeSelector: { kubernetes.io/os: linux }
  affinity: {}
  extraArgs: []
  resources:
    requests: { cpu: 250m, memory: 512Mi }
    limits: { memory: 8Gi }

web:
  allowHosts: [] # further names of the page, such as an Ingress's
  resources:
    requests: { cpu: 10m, memory: 64Mi }
    limits: { memory: 8Gi }

# These two need the Prometheus Operator.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
