# promtool test rules deploy/alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a healthy sale is quiet
    interval: 1m
    input_series:
      - {series: 'up{job="boxoffice", instance="a"}', values: 1x10}
      - {series: 'boxoffice_job_overdue_seconds{instance="a", job_name="expire-holds"}', values: 1x10}
      - {series: 'boxoffice_sales_total{strategy="batch", outcome="placed"}', values: 0+900x10}
      - {series: 'boxoffice_sales_total{strategy="batch", outcome="sold_out"}', values: 0+900x10}
      - {series: 'boxoffice_sales_total{strategy="batch", outcome="busy"}', values: 7x10}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 10m, exp_samples: []}

  - name: the first failure of each kind is seen
    interval: 1m
    input_series:
      - {series: 'boxoffice_sales_total{strategy="batch", outcome="busy"}', values: 0 0 1x9}
      - {series: 'boxoffice_sales_total{strategy="batch", outcome="outcome_unknown"}', values: 0 0 1x9}
      - {series: 'boxoffice_settlements_total{action="confirm", outcome="unavailable"}', values: 0 0 1x9}
      - {series: 'boxoffice_fence_refusals_total{strategy="redlock"}', values: 0 0 1x9}
    alert_rule_test:
      - alertname: BoxofficeBusy
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Buyers were turned away by a full queue or a locked row.
      - alertname: BoxofficeWritesFail
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, outcome: outcome_unknown}
            exp_annotations:
              summary: Writes got outcome_unknown. Check Postgres, its standby and the lock servers.
          - exp_labels: {severity: critical, outcome: unavailable}
            exp_annotations:
              summary: Writes got unavailable. Check Postgres, its standby and the lock servers.
      - alertname: BoxofficeFenceRefusals
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, strategy: redlock}
            exp_annotations:
              summary: A holder of redlock had lost its lock. Its write was refused.
    promql_expr_test:
      - {expr: ALERTS, eval_time: 10m, exp_samples: []}

  - name: one instance is down, one is cut off from Postgres, and one sees a stalled job
    interval: 1m
    input_series:
      - {series: 'up{job="boxoffice", instance="a"}', values: 0x3}
      - {series: 'up{job="boxoffice", instance="b"}', values: 1x3}
      - {series: 'up{job="boxoffice", instance="c"}', values: 1x3}
      - {series: 'boxoffice_job_overdue_seconds{instance="c", job_name="expire-holds"}', values: 0+60x3}
    alert_rule_test:
      - alertname: BoxofficeInstanceDown
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, job: boxoffice, instance: a}
            exp_annotations: {summary: a does not answer.}
      - alertname: BoxofficeCannotReachPostgres
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, job: boxoffice, instance: b}
            exp_annotations: {summary: b finds no Postgres that takes writes.}
      - alertname: BoxofficeJobStalled
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, job_name: expire-holds}
            exp_annotations:
              summary: expire-holds is failing, paused, or runs on no instance. See GET /jobs.
