# SPDX-License-Identifier: MIT
# Alerts on the metrics of `hangdx web`, scraped under the job name "hangdx". See docs/web.md.
groups:
  - name: hangdx
    rules:
      - alert: TrainingJobHung
        expr: hangdx_incident_start_time_seconds{confidence!="low"}
        labels:
          severity: page
        annotations:
          summary: >-
            Job {{ $labels.job_id }} is hung ({{ $labels.cause }}).
            Culprit ranks: {{ or $labels.culprits "none" }}.
            Run: hangdx show {{ $labels.incident }}

      # Start-up, compilation and checkpoints look like this for a while.
      - alert: TrainingJobStalled
        expr: hangdx_incident_start_time_seconds{confidence="low"}
        for: 10m
        labels:
          severity: ticket
        annotations:
          summary: >-
            Job {{ $labels.job_id }} has made no progress for 10 minutes.
            Run: hangdx show {{ $labels.incident }}

      - alert: HostBlamedRepeatedly
        expr: hangdx_host_blamed_incidents >= 3
        labels:
          severity: ticket
        annotations:
          summary: "{{ $labels.host }} was the culprit's host in {{ $value }} incidents."

      - alert: HangdxAgentSilent
        expr: hangdx_node_silent == 1
        for: 5m
        labels:
          severity: ticket
        annotations:
          summary: The agent on {{ $labels.host }} does not answer.

      # A scrape also fails while the coordinator does not answer.
      - alert: HangdxDown
        expr: up{job="hangdx"} == 0
        for: 5m
        labels:
          severity: ticket
        annotations:
          summary: hangdx web or its coordinator does not answer, so hangs go unreported.
