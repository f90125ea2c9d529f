# SPDX-License-Identifier: MIT
rule_files: [../../examples/deploy/prometheus/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - series: >-
          hangdx_incident_start_time_seconds{job_id="81234", incident="7", cause="lock_wait",
          confidence="high", culprits="137"}
        values: 100x20
      - series: hangdx_incident_start_time_seconds{job_id="9", incident="8", confidence="low"}
        values: 100x20
    alert_rule_test:
      - eval_time: 1m
        alertname: TrainingJobHung
        exp_alerts:
          - exp_labels:
              { severity: page, job_id: "81234", incident: "7", cause: lock_wait,
                confidence: high, culprits: "137" }
            exp_annotations:
              summary: "Job 81234 is hung (lock_wait). Culprit ranks: 137. Run: hangdx show 7"
      - eval_time: 9m
        alertname: TrainingJobStalled
        exp_alerts: []
      - eval_time: 11m
        alertname: TrainingJobStalled
        exp_alerts:
          - exp_labels: { severity: ticket, job_id: "9", incident: "8", confidence: low }
            exp_annotations:
              summary: "Job 9 has made no progress for 10 minutes. Run: hangdx show 8"
