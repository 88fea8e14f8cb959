# Run with: promtool test rules fleet_test.yaml
rule_files: [fleet.yaml]
evaluation_interval: 5m
tests:
  - interval: 1m
    input_series:
      # Two minutes on two GPUs, across the end of a period.
      - {series: 'rdcd_gpu_workload_held_seconds_total{job_id="short", gpu="0"}', values: '_x4 0 60 120x5 stale'}
      - {series: 'rdcd_gpu_workload_held_seconds_total{job_id="short", gpu="1"}', values: '_x4 0 60 120x5 stale'}
      # Its scrapes fail for three minutes at the end of a period, while the daemon counts on.
      - {series: 'rdcd_gpu_workload_held_seconds_total{job_id="unreached"}', values: '0+60x8 stale _ _ 720+60x8'}
      # The daemon restarts, and loses the minute between two scrapes.
      - {series: 'rdcd_gpu_workload_held_seconds_total{job_id="restarted"}', values: '0+60x7 0+60x12'}
      # What it had before its first scrape is of unknown age.
      - {series: 'rdcd_gpu_workload_held_seconds_total{job_id="older"}', values: '_x2 90000+60x18'}
    promql_expr_test:
      - expr: round(sum_over_time(rdcd:workload_held_seconds:gain[1h]))
        eval_time: 20m
        exp_samples:
          - {labels: '{job_id="short"}', value: 240}
          - {labels: '{job_id="unreached"}', value: 1200}
          - {labels: '{job_id="restarted"}', value: 1140}
          - {labels: '{job_id="older"}', value: 1080}
