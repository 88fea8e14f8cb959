# Recording rules that make `rdcd fleet waste` fast on a large fleet. Name this file under rule_files.
# Each result is what was gained since the evaluation before, so the interval must stay equal to the ranges.
groups:
  - name: rdcd-fleet
    interval: 5m
    rules:
      # increase() extrapolates, which overcharges short jobs, so it serves only for a counter that was reset.
      - record: rdcd:workload_held_seconds:gain
        expr: |-
          sum without (gpu, pci, partition) (
            (max_over_time(rdcd_gpu_workload_held_seconds_total[5m])
              - (last_over_time(rdcd_gpu_workload_held_seconds_total[5m] offset 5m)
                or min_over_time(rdcd_gpu_workload_held_seconds_total[5m]))
              unless resets(rdcd_gpu_workload_held_seconds_total[10m]) > 0)
            or increase(rdcd_gpu_workload_held_seconds_total[5m])
          )
      - record: rdcd:workload_idle_seconds:gain
        expr: |-
          sum without (gpu, pci, partition) (
            (max_over_time(rdcd_gpu_workload_idle_seconds_total[5m])
              - (last_over_time(rdcd_gpu_workload_idle_seconds_total[5m] offset 5m)
                or min_over_time(rdcd_gpu_workload_idle_seconds_total[5m]))
              unless resets(rdcd_gpu_workload_idle_seconds_total[10m]) > 0)
            or increase(rdcd_gpu_workload_idle_seconds_total[5m])
          )
      - record: rdcd:workload_energy_joules:gain
        expr: |-
          sum without (gpu, pci, partition) (
            (max_over_time(rdcd_gpu_workload_energy_joules_total[5m])
              - (last_over_time(rdcd_gpu_workload_energy_joules_total[5m] offset 5m)
                or min_over_time(rdcd_gpu_workload_energy_joules_total[5m]))
              unless resets(rdcd_gpu_workload_energy_joules_total[10m]) > 0)
            or increase(rdcd_gpu_workload_energy_joules_total[5m])
          )
      - record: rdcd:node_silent_seconds:gain
        # A target is rdcd if it has answered as rdcd, or if only rdcd answers in its scrape job.
        expr: |-
          (15 * count_over_time((up == 0)[5m:15s]))
          and on (job, instance) (
            last_over_time(rdcd_build_info[6h5m])
            or (up and on (job) rdcd_build_info unless on (job) (up == 1 unless on (job, instance) rdcd_build_info))
          )
      - record: rdcd:fleet_period_seconds
        # Tells which periods the rules above have covered, and so must be the last.
        expr: 300 * group(rdcd_build_info)
