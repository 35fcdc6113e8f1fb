# Prometheus alert rules. They expect every instance to be scraped under job="boxoffice".
groups:
  - name: boxoffice
    rules:
      - alert: BoxofficeInstanceDown
        expr: up{job="boxoffice"} == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer."

      - alert: BoxofficeCannotReachPostgres
        # An instance leaves this metric out when Postgres does not answer.
        expr: up{job="boxoffice"} == 1 unless on (instance) boxoffice_job_overdue_seconds
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} finds no Postgres that takes writes."

      - alert: BoxofficeWritesFail
        expr: |
          sum by (outcome) (
            increase(boxoffice_sales_total{outcome=~"unavailable|outcome_unknown"}[5m])
            or increase(boxoffice_settlements_total{outcome=~"unavailable|outcome_unknown"}[5m])
          ) > 0
        labels: {severity: critical}
        annotations:
          summary: "Writes got {{ $labels.outcome }}. Check Postgres, its standby and the lock servers."

      - alert: BoxofficeBusy
        expr: |
          sum(
            increase(boxoffice_sales_total{outcome="busy"}[5m])
            or increase(boxoffice_settlements_total{outcome="busy"}[5m])
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: Buyers were turned away by a full queue or a locked row.

      - alert: BoxofficeFenceRefusals
        expr: sum by (strategy) (increase(boxoffice_fence_refusals_total[5m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "A holder of {{ $labels.strategy }} had lost its lock. Its write was refused."

      - alert: BoxofficeJobStalled
        expr: max by (job_name) (boxoffice_job_overdue_seconds) > 60
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job_name }} is failing, paused, or runs on no instance. See GET /jobs."
