# promtool test rules rules_test.yaml
rule_files: [rules.yaml]
tests:
  - name: a GPU that stays down alerts, and one missed scrape does not
    interval: 1m
    input_series:
      - {series: 'rdcd_gpu_up{node="n1",gpu="0",pci="0000:0c:00.0"}', values: 1 1 0x5}
      - {series: 'rdcd_gpu_up{node="n1",gpu="1",pci="0000:22:00.0"}', values: 1x4 0 1}
    alert_rule_test:
      - eval_time: 5m
        alertname: RdcdGPUDown
        exp_alerts:
          - exp_labels: {severity: critical, node: n1, gpu: "0", pci: "0000:0c:00.0"}
            exp_annotations:
              summary: A GPU is lost or has stopped answering.
              description: GPU 0 (0000:0c:00.0) on n1 is down. Drain the node, and see rdcd devices and the kernel's log.
  - name: a source that keeps crashing alerts, and one that is absent or restarted once does not
    interval: 1m
    input_series:
      - {series: 'rdcd_source_state{instance="n1:5000",source="nvml",state="restarting"}', values: 1x4 0 1x4 0 1x4 0 1x4}
      - {series: 'rdcd_source_state{instance="n1:5000",source="profiler",state="restarting"}', values: 0x10 1 0x10}
      - {series: 'rdcd_source_state{instance="n1:5000",source="hip",state="not_installed"}', values: 1x22}
    alert_rule_test:
      - eval_time: 20m
        alertname: RdcdSourceFailing
        exp_alerts:
          - exp_labels: {severity: warning, instance: "n1:5000", source: nvml}
            exp_annotations:
              summary: A source is installed and does not work, so its series are absent.
              description: The source nvml on n1:5000 keeps failing. rdcd status gives the cause.
  - name: a new uncorrectable error alerts even as the pod changes, and an old one does not
    interval: 1m
    input_series:
      - {series: 'rdcd_gpu_ecc_uncorrectable_errors_total{node="n1",gpu="0",pci="0000:0c:00.0",pod="train"}', values: 0x4 stale}
      - {series: 'rdcd_gpu_ecc_uncorrectable_errors_total{node="n1",gpu="0",pci="0000:0c:00.0"}', values: _x5 1x5}
      - {series: 'rdcd_gpu_ecc_uncorrectable_errors_total{node="n1",gpu="1",pci="0000:22:00.0"}', values: 3x10}
    alert_rule_test:
      - eval_time: 10m
        alertname: RdcdUncorrectableECC
        exp_alerts:
          - exp_labels: {severity: critical, node: n1, gpu: "0", pci: "0000:0c:00.0"}
            exp_annotations:
              summary: A GPU has had an uncorrectable ECC error in the last hour.
              description: GPU 0 (0000:0c:00.0) on n1 could not correct an error. The results of its work may be wrong.
