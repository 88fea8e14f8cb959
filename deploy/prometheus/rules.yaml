# Alerts for rdcd. Name this file under rule_files; the Helm chart ships it as a PrometheusRule.
# Series are joined on instance and pci, and aggregated without the labels of --workload-labels,
# so that a new pod or job restarts no wait.
groups:
  - name: rdcd
    rules:
      - record: rdcd:gpu_excused
        # A GPU that a VM has taken, or whose loss is acknowledged, has no verdict.
        # A daemon too old to give verdicts excuses none.
        expr: rdcd_gpu_up and on (instance) rdcd_node_health unless on (instance, pci) rdcd_gpu_health
      - alert: RdcdGPUDown
        expr: |-
          rdcd_gpu_up == 0
          unless on (instance, pci) rdcd:gpu_excused
          unless on (instance, pci) rdcd_gpu_fault{rule=~"lost|not_answering", acknowledged="true"}
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: A GPU is lost or has stopped answering.
          description: >-
            GPU {{ $labels.gpu }} ({{ $labels.pci }}) on {{ or $labels.node $labels.instance }} is down.
            Drain the node, and see rdcd devices and the kernel's log.
          runbook: docs/runbook.md#rdcdgpudown
      - alert: RdcdSourceFailing
        # A source that crashes over and over passes through other states, which must not reset the wait.
        expr: |-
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
          runbook: docs/runbook.md#rdcdsourcefailing
      - alert: RdcdSourceLost
        # The last line spares a node whose GPUs have all gone to VMs, and their driver with them.
        expr: |-
          max without (state) (rdcd_source_state{state="not_installed"}) == 1
          and max without (state) (max_over_time(rdcd_source_state{state="ready"}[6h])) == 1
          and on (instance) rdcd_gpu_health
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: A source that worked has gone, so its series are absent.
          description: >-
            The source {{ $labels.source }} on {{ or $labels.node $labels.instance }} has lost its driver, library or socket.
            rdcd status --all says where it looked.
          runbook: docs/runbook.md#rdcdsourcelost
      - alert: RdcdDown
        expr: up == 0 and on (job, instance) last_over_time(rdcd_build_info[6h])
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: rdcd cannot be scraped, so no other alert can fire for its node.
          description: >-
            rdcd on {{ or $labels.node $labels.instance }} does not answer.
          runbook: docs/runbook.md#rdcddown
      - alert: RdcdUncorrectableECC
        # The count is that of both rules, so an acknowledgement of one does not hide the other.
        expr: |-
          increase((max without (namespace, pod, container, job_id, job_partition, user)
          (rdcd_gpu_ecc_uncorrectable_errors_total))[1h:1m]) > 0
          unless on (instance, pci) rdcd:gpu_excused
          unless on (instance, pci) (
            rdcd_gpu_fault{rule=~"uncorrectable_errors|link_errors", acknowledged="true"}
            unless on (instance, pci) rdcd_gpu_fault{rule=~"uncorrectable_errors|link_errors", acknowledged="false"}
          )
        labels:
          severity: critical
        annotations:
          summary: A GPU has had an uncorrectable ECC error in the last hour.
          description: >-
            GPU {{ $labels.gpu }} ({{ $labels.pci }}) on {{ or $labels.node $labels.instance }} could not correct an error.
            The results of its work may be wrong.
          runbook: docs/runbook.md#rdcduncorrectableecc
      - alert: RdcdGPUFailed
        expr: |-
          max without (severity, acknowledged, namespace, pod, container, job_id, job_partition, user)
          (rdcd_gpu_fault{severity="fail", acknowledged="false"})
        labels:
          severity: critical
        annotations:
          summary: A GPU is unfit for work.
          description: >-
            GPU {{ with $labels.gpu }}{{ . }} {{ end }}({{ $labels.pci }}) on {{ or $labels.node $labels.instance }}
            fails the rule {{ $labels.rule }}. rdcd health gives the evidence and the action.
          runbook: docs/runbook.md#rdcdgpufailed
      - alert: RdcdGPUDegraded
        # The verdict and not each fault, so that warnings which take turns are one alert.
        expr: |-
          max without (status, namespace, pod, container, job_id, job_partition, user) (rdcd_gpu_health{status="warn"}) == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: A GPU works, and shows signs of trouble.
          description: >-
            GPU {{ $labels.gpu }} ({{ $labels.pci }}) on {{ or $labels.node $labels.instance }} has a warning.
            rdcd health gives the evidence and the action.
          runbook: docs/runbook.md#rdcdgpudegraded
      - alert: RdcdGPUHealthUnknown
        expr: |-
          max without (status, namespace, pod, container, job_id, job_partition, user) (rdcd_gpu_health{status="unknown"}) == 1
          unless on (instance, pci) rdcd_gpu_up == 0
          unless on (instance, pci) rdcd_gpu_suspended == 1
          unless on (instance, pci) rdcd_gpu_fault{rule="not_answering", acknowledged="true"}
          unless on (instance) rdcd_paused == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A GPU cannot be judged, so its faults would go unseen.
          description: >-
            GPU {{ with $labels.gpu }}{{ . }} {{ end }}({{ $labels.pci }}) on {{ or $labels.node $labels.instance }}
            has no verdict. rdcd health says why.
          runbook: docs/runbook.md#rdcdgpuhealthunknown
      - alert: RdcdNodeFailed
        expr: max without (severity, acknowledged) (rdcd_node_fault{severity="fail", acknowledged="false"})
        labels:
          severity: critical
        annotations:
          summary: A node has a fault that belongs to no one GPU.
          description: >-
            The node {{ or $labels.node $labels.instance }} fails the rule {{ $labels.rule }}.
            rdcd health gives the evidence and the action.
          runbook: docs/runbook.md#rdcdnodefailed
      - alert: RdcdNodeDegraded
        expr: max without (rule, component, severity, acknowledged) (rdcd_node_fault{severity="warn", acknowledged="false"})
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: A node shows signs of trouble that belong to no one GPU.
          description: >-
            The node {{ or $labels.node $labels.instance }} has a warning. rdcd health gives the evidence and the action.
          runbook: docs/runbook.md#rdcdnodedegraded
  - name: rdcd-work
    rules:
      - record: rdcd:gpu_loaded
        # 1 for each GPU that has been busy for five minutes, other than with a test, with the name of its model.
        expr: |-
          max without (namespace, pod, container, job_id, job_partition, user) (rdcd_gpu_info{partition=""})
          and on (instance, pci) avg by (instance, pci) (avg_over_time(rdcd_gpu_utilization_ratio{partition=""}[5m])) > 0.8
          unless on (instance, pci) max_over_time(rdcd_gpu_diag_running[5m])
      - record: rdcd:gpu_loaded_power_watts:avg5m
        expr: |-
          avg without (namespace, pod, container, job_id, job_partition, user) (avg_over_time(rdcd_gpu_power_watts{partition=""}[5m]))
          * on (instance, pci) group_left (name) max by (instance, pci, name) (rdcd:gpu_loaded)
      - record: rdcd:gpu_loaded_clock_hertz:avg5m
        expr: |-
          avg without (namespace, pod, container, job_id, job_partition, user) (avg_over_time(rdcd_gpu_clock_hertz{partition=""}[5m]))
          * on (instance, pci) group_left (name) max by (instance, pci, name) (rdcd:gpu_loaded)
      - record: rdcd:gpu_loaded_temperature_celsius:avg5m
        expr: |-
          avg without (namespace, pod, container, job_id, job_partition, user) (avg_over_time(rdcd_gpu_temperature_celsius{partition=""}[5m]))
          * on (instance, pci) group_left (name) max by (instance, pci, name) (rdcd:gpu_loaded)
      - record: rdcd:gpu_comparable
        # Utilisation does not tell light work from heavy, but power does: a GPU that draws more than
        # its neighbours has a right to be hotter and, at its cap, slower. A median needs three.
        expr: |-
          rdcd:gpu_loaded_power_watts:avg5m
            < on (instance, name) group_left () 1.1 * quantile by (instance, name) (0.5, rdcd:gpu_loaded_power_watts:avg5m)
          and on (instance, name) count by (instance, name) (rdcd:gpu_loaded_power_watts:avg5m) >= 3
          unless on (instance, pci) rdcd_gpu_fault{component=~"thermal|power", acknowledged="true"}
      - alert: RdcdGPUSlow
        expr: |-
          rdcd:gpu_loaded_clock_hertz:avg5m
            / on (instance, name) group_left () quantile by (instance, name) (0.5, rdcd:gpu_loaded_clock_hertz:avg5m) < 0.85
          and on (instance, pci) rdcd:gpu_comparable
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: A GPU is slower than its neighbours under the same load.
          description: >-
            GPU {{ $labels.gpu }} ({{ $labels.pci }}) on {{ or $labels.node $labels.instance }}
            runs at {{ $value | humanizePercentage }} of their clock.
          runbook: docs/runbook.md#rdcdgpuslow
      - alert: RdcdGPUHot
        expr: |-
          rdcd:gpu_loaded_temperature_celsius:avg5m
            - on (instance, name) group_left () quantile by (instance, name) (0.5, rdcd:gpu_loaded_temperature_celsius:avg5m) > 15
          and on (instance, pci) rdcd:gpu_comparable
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: A GPU is hotter than its neighbours under the same load.
          description: >-
            GPU {{ $labels.gpu }} ({{ $labels.pci }}) on {{ or $labels.node $labels.instance }}
            is {{ $value | printf "%.0f" }} °C above them.
          runbook: docs/runbook.md#rdcdgpuhot
      - alert: RdcdGPUHung
        # The default cap, since a cap that an operator has lowered says nothing of idle power.
        expr: |-
          min without (namespace, pod, container, job_id, job_partition, user) (min_over_time(rdcd_gpu_utilization_ratio{partition=""}[5m])) > 0.95
          and on (instance, pci) (
            max by (instance, pci) (max_over_time(rdcd_gpu_power_watts[5m])) < 0.3 * max by (instance, pci) (rdcd_gpu_power_cap_default_watts)
          )
          unless on (instance, pci) max_over_time(rdcd_gpu_memory_activity_ratio[5m]) > 0.02
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: A GPU is busy at idle power, as when a job waits for a peer that has died.
          description: >-
            GPU {{ $labels.gpu }} ({{ $labels.pci }}) on {{ or $labels.node $labels.instance }} is busy and gets nothing done.
            rdcd ps names the job.
          runbook: docs/runbook.md#rdcdgpuhung
      - alert: RdcdGPUAllocatedButIdle
        # The window's maximum sees a burst that falls between two scrapes.
        # A partition with no figure of its own is idle if all of its GPU is.
        expr: |-
          (rdcd_gpu_workload_info{pod!=""} or rdcd_gpu_workload_info{job_id!=""})
          and on (instance, pci, partition) (
            max by (instance, pci, partition) (max_over_time(rdcd_gpu_utilization_max_ratio[5m])) < 0.05
            or rdcd_gpu_workload_info and on (instance, pci)
            max by (instance, pci) (max_over_time(rdcd_gpu_utilization_max_ratio[5m])) < 0.05
          )
        for: 1h
        labels:
          severity: info
        annotations:
          summary: A pod or job holds a GPU and does not use it.
          description: >-
            {{ if $labels.pod }}Pod {{ $labels.namespace }}/{{ $labels.pod }}{{ else }}Job {{ $labels.job_id }}{{ end }} has left
            GPU {{ $labels.gpu }}{{ with $labels.partition }}.{{ . }}{{ end }} ({{ $labels.pci }}) on {{ or $labels.node $labels.instance }} idle for an hour.
          runbook: docs/runbook.md#rdcdgpuallocatedbutidle
