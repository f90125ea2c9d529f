# SPDX-License-Identifier: MIT
# Alerts on the metrics of `hangdx web`, scraped under the job name "hangdx".
# See docs/reference/web.md.
groups:
  - name: hangdx
    rules:
      # No rule acts on a stall, which may be only a checkpoint or a compilation.
      - alert: TrainingJobHung
        expr: hangdx_incident_start_time_seconds{status="hung"}
        labels:
          severity: page
        annotations:
          summary: >-
            Job {{ $labels.job_id }}{{ with $labels.job_namespace }} in {{ . }}{{ end }} is hung ({{ $labels.cause }}).
            Culprit ranks: {{ or $labels.culprits "none" }}{{ with $labels.pods }}, pods {{ . }}{{ end }}.
            Run: hangdx show {{ $labels.incident }}

      - alert: HostBlamedRepeatedly
        expr: hangdx_host_blamed_incidents >= 3
        labels:
          severity: ticket
        annotations:
          summary: >-
            {{ $labels.host }} was the culprit's host in {{ $value }} hangs that did not recover.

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
