# Alerts for rdcd. Name this file under rule_files; the Helm chart ships it as a PrometheusRule.
groups:
  - name: rdcd
    rules:
      - alert: RdcdGPUDown
        expr: rdcd_gpu_up == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: A GPU is lost or has stopped answering.
          description: >-
            GPU {{ $labels.gpu }} ({{ $labels.pci }}) on {{ or $labels.node $labels.instance }} is down.
            Drain the node, and see rdcd devices and the kernel's log.
      - alert: RdcdSourceFailing
        # A source that crashes over and over passes through other states, which must not reset the wait.
        expr: >-
          avg_over_time((sum without (state)
          (rdcd_source_state{state=~"not_loadable|no_entry_point|init_failed|restarting"}))[10m:30s]) > 0.5
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: A source is installed and does not work, so its series are absent.
          description: >-
            The source {{ $labels.source }} on {{ or $labels.node $labels.instance }} keeps failing.
            rdcd status gives the cause.
      - alert: RdcdUncorrectableECC
        # Workload labels are left out, since a new pod or job would start the count afresh.
        expr: >-
          increase((max without (namespace, pod, container, job_id, job_partition, user)
          (rdcd_gpu_ecc_uncorrectable_errors_total))[1h:1m]) > 0
        labels:
          severity: critical
        annotations:
          summary: A GPU has had an uncorrectable ECC error in the last hour.
          description: >-
            GPU {{ $labels.gpu }} ({{ $labels.pci }}) on {{ or $labels.node $labels.instance }} could not correct an error.
            The results of its work may be wrong.
