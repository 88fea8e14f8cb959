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
              runbook: docs/runbook.md#rdcdgpudown
  - name: an RDMA port that is down alerts, and one that serves no GPU does not
    interval: 1m
    input_series:
      - {series: 'rdcd_node_fault{node="n1",rule="nic_down",component="network",severity="fail",acknowledged="false"}', values: 1x2}
      - {series: 'rdcd_node_fault{node="n2",rule="other_nic_down",component="network",severity="note",acknowledged="false"}', values: 1x2}
    alert_rule_test:
      - eval_time: 1m
        alertname: RdcdNodeFailed
        exp_alerts:
          - exp_labels: {severity: critical, node: n1, rule: nic_down, component: network}
            exp_annotations:
              summary: A node has a fault that belongs to no one GPU.
              description: The node n1 fails the rule nic_down. rdcd health gives the evidence and the action.
              runbook: docs/runbook.md#rdcdnodefailed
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
              runbook: docs/runbook.md#rdcdsourcefailing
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
              runbook: docs/runbook.md#rdcduncorrectableecc
  - name: a lost GPU alerts, and one that a VM took or whose silence is acknowledged does not
    interval: 1m
    input_series:
      - {series: 'rdcd_node_health{instance="n1",status="fail"}', values: 1x30}
      - {series: 'rdcd_gpu_up{instance="n1",gpu="0",pci="p0"}', values: 0x30}
      - {series: 'rdcd_gpu_health{instance="n1",gpu="0",pci="p0",status="fail"}', values: 1x30}
      - {series: 'rdcd_gpu_fault{instance="n1",gpu="0",pci="p0",rule="lost",component="device",severity="fail",acknowledged="false"}', values: 1x30}
      - {series: 'rdcd_gpu_fault{instance="n1",gpu="0",pci="p0",rule="retired_pages",component="memory",severity="warn",acknowledged="true"}', values: 1x30}
      - {series: 'rdcd_gpu_up{instance="n1",gpu="1",pci="p1"}', values: 0x30}
      - {series: 'rdcd_gpu_up{instance="n1",gpu="2",pci="p2"}', values: 0x30}
      - {series: 'rdcd_gpu_health{instance="n1",gpu="2",pci="p2",status="unknown"}', values: 1x30}
      - {series: 'rdcd_gpu_fault{instance="n1",gpu="2",pci="p2",rule="not_answering",component="device",severity="fail",acknowledged="true"}', values: 1x30}
    alert_rule_test:
      - {eval_time: 1m, alertname: RdcdGPUDown, exp_alerts: []}
      - eval_time: 20m
        alertname: RdcdGPUDown
        exp_alerts:
          - exp_labels: {severity: critical, instance: "n1", gpu: "0", pci: "p0"}
            exp_annotations:
              summary: A GPU is lost or has stopped answering.
              description: GPU 0 (p0) on n1 is down. Drain the node, and see rdcd devices and the kernel's log.
              runbook: docs/runbook.md#rdcdgpudown
      - {eval_time: 20m, alertname: RdcdGPUHealthUnknown, exp_alerts: []}
  - name: an uncorrectable error does not alert once it is acknowledged or a VM has the GPU
    interval: 1m
    input_series:
      - {series: 'rdcd_node_health{instance="n1",status="fail"}', values: 1x30}
      - {series: 'rdcd_gpu_ecc_uncorrectable_errors_total{instance="n1",gpu="0",pci="p0"}', values: 0x4 1x25}
      - {series: 'rdcd_gpu_health{instance="n1",gpu="0",pci="p0",status="pass"}', values: 1x30}
      - {series: 'rdcd_gpu_fault{instance="n1",gpu="0",pci="p0",rule="uncorrectable_errors",component="memory",severity="fail",acknowledged="true"}', values: 1x30}
      - {series: 'rdcd_gpu_ecc_uncorrectable_errors_total{instance="n1",gpu="1",pci="p1"}', values: 0x4 1 stale}
      - {series: 'rdcd_gpu_up{instance="n1",gpu="1",pci="p1"}', values: 0x30}
      - {series: 'rdcd_gpu_ecc_uncorrectable_errors_total{instance="n1",gpu="2",pci="p2"}', values: 0x4 1x25}
      - {series: 'rdcd_gpu_health{instance="n1",gpu="2",pci="p2",status="fail"}', values: 1x30}
      - {series: 'rdcd_gpu_fault{instance="n1",gpu="2",pci="p2",rule="link_errors",component="links",severity="fail",acknowledged="true"}', values: 1x30}
      - {series: 'rdcd_gpu_fault{instance="n1",gpu="2",pci="p2",rule="uncorrectable_errors",component="memory",severity="fail",acknowledged="false"}', values: 1x30}
    alert_rule_test:
      - {eval_time: 3m, alertname: RdcdUncorrectableECC, exp_alerts: []}
      - eval_time: 20m
        alertname: RdcdUncorrectableECC
        exp_alerts:
          - exp_labels: {severity: critical, instance: "n1", gpu: "2", pci: "p2"}
            exp_annotations:
              summary: A GPU has had an uncorrectable ECC error in the last hour.
              description: GPU 2 (p2) on n1 could not correct an error. The results of its work may be wrong.
              runbook: docs/runbook.md#rdcduncorrectableecc
  - name: a source that has gone alerts, and one that never was there or left with the last GPU does not
    interval: 1m
    input_series:
      - {series: 'rdcd_gpu_health{instance="n1",gpu="0",pci="p0",status="pass"}', values: 1x30}
      - {series: 'rdcd_source_state{instance="n1",source="kubelet",state="ready"}', values: 1x4 0x25}
      - {series: 'rdcd_source_state{instance="n1",source="kubelet",state="not_installed"}', values: 0x4 1x25}
      - {series: 'rdcd_source_state{instance="n1",source="hip",state="ready"}', values: 0x30}
      - {series: 'rdcd_source_state{instance="n1",source="hip",state="not_installed"}', values: 1x30}
      - {series: 'rdcd_source_state{instance="n2",source="amdgpu",state="ready"}', values: 1x4 0x25}
      - {series: 'rdcd_source_state{instance="n2",source="amdgpu",state="not_installed"}', values: 0x4 1x25}
    alert_rule_test:
      - {eval_time: 10m, alertname: RdcdSourceLost, exp_alerts: []}
      - {eval_time: 10m, alertname: RdcdSourceFailing, exp_alerts: []}
      - eval_time: 20m
        alertname: RdcdSourceLost
        exp_alerts:
          - exp_labels: {severity: warning, instance: "n1", source: "kubelet"}
            exp_annotations:
              summary: A source that worked has gone, so its series are absent.
              description: The source kubelet on n1 has lost its driver, library or socket. rdcd status --all says where it looked.
              runbook: docs/runbook.md#rdcdsourcelost
  - name: a daemon that is away alerts, and another program's target does not
    interval: 1m
    input_series:
      - {series: 'up{instance="n1",job="gpus"}', values: 1x4 0x25}
      - {series: 'rdcd_build_info{instance="n1",job="gpus"}', values: 1x4 stale}
      - {series: 'up{instance="n1",job="other"}', values: 1x4 0x25}
    alert_rule_test:
      - {eval_time: 7m, alertname: RdcdDown, exp_alerts: []}
      - eval_time: 20m
        alertname: RdcdDown
        exp_alerts:
          - exp_labels: {severity: warning, instance: "n1", job: "gpus"}
            exp_annotations:
              summary: rdcd cannot be scraped, so no other alert can fire for its node.
              description: rdcd on n1 does not answer.
              runbook: docs/runbook.md#rdcddown
  - name: a failure alerts, also without a driver, and a warning, a note or what is acknowledged does not
    interval: 1m
    input_series:
      - {series: 'rdcd_gpu_fault{instance="n1",gpu="0",pci="p0",rule="link_down",component="links",severity="fail",acknowledged="false",pod="train"}', values: _x5 1x10 stale}
      - {series: 'rdcd_gpu_fault{instance="n1",pci="p9",rule="no_driver",component="device",severity="fail",acknowledged="false"}', values: _x5 1x10 stale}
      - {series: 'rdcd_gpu_fault{instance="n1",gpu="1",pci="p1",rule="uncorrectable_errors",component="memory",severity="fail",acknowledged="true"}', values: 1x30}
      - {series: 'rdcd_gpu_fault{instance="n1",gpu="2",pci="p2",rule="retired_pages",component="memory",severity="warn",acknowledged="false"}', values: 1x30}
      - {series: 'rdcd_gpu_fault{instance="n1",gpu="3",pci="p3",rule="program_fault",component="device",severity="note",acknowledged="false"}', values: 1x30}
    alert_rule_test:
      - eval_time: 5m
        alertname: RdcdGPUFailed
        exp_alerts:
          - exp_labels: {severity: critical, instance: "n1", gpu: "0", pci: "p0", rule: "link_down", component: "links"}
            exp_annotations:
              summary: A GPU is unfit for work.
              description: GPU 0 (p0) on n1 fails the rule link_down. rdcd health gives the evidence and the action.
              runbook: docs/runbook.md#rdcdgpufailed
          - exp_labels: {severity: critical, instance: "n1", pci: "p9", rule: "no_driver", component: "device"}
            exp_annotations:
              summary: A GPU is unfit for work.
              description: GPU (p9) on n1 fails the rule no_driver. rdcd health gives the evidence and the action.
              runbook: docs/runbook.md#rdcdgpufailed
      - {eval_time: 20m, alertname: RdcdGPUFailed, exp_alerts: []}
  - name: a lasting warning alerts even as the pod changes, and a brief one does not
    interval: 1m
    input_series:
      - {series: 'rdcd_gpu_health{instance="n1",gpu="0",pci="p0",status="warn",pod="a"}', values: 1x3 stale}
      - {series: 'rdcd_gpu_health{instance="n1",gpu="0",pci="p0",status="warn",pod="b"}', values: _x4 1x10}
      - {series: 'rdcd_gpu_health{instance="n1",gpu="1",pci="p1",status="warn"}', values: 0x3 1x3 0x5}
      - {series: 'rdcd_gpu_health{instance="n1",gpu="2",pci="p2",status="warn"}', values: 0x10}
      - {series: 'rdcd_gpu_health{instance="n1",gpu="2",pci="p2",status="pass"}', values: 1x30}
    alert_rule_test:
      - {eval_time: 3m, alertname: RdcdGPUDegraded, exp_alerts: []}
      - eval_time: 7m
        alertname: RdcdGPUDegraded
        exp_alerts:
          - exp_labels: {severity: warning, instance: "n1", gpu: "0", pci: "p0"}
            exp_annotations:
              summary: A GPU works, and shows signs of trouble.
              description: GPU 0 (p0) on n1 has a warning. rdcd health gives the evidence and the action.
              runbook: docs/runbook.md#rdcdgpudegraded
  - name: a GPU that stays unknown alerts, and one that has just started, sleeps or is paused does not
    interval: 1m
    input_series:
      - {series: 'rdcd_gpu_health{instance="n1",gpu="0",pci="p0",status="unknown"}', values: 1x30}
      - {series: 'rdcd_gpu_up{instance="n1",gpu="0",pci="p0"}', values: 1x30}
      - {series: 'rdcd_gpu_suspended{instance="n1",gpu="0",pci="p0"}', values: 0x30}
      - {series: 'rdcd_paused{instance="n1"}', values: 0x30}
      - {series: 'rdcd_gpu_health{instance="n1",gpu="1",pci="p1",status="unknown"}', values: 1x2 0x27}
      - {series: 'rdcd_gpu_health{instance="n1",gpu="2",pci="p2",status="unknown"}', values: 1x30}
      - {series: 'rdcd_gpu_suspended{instance="n1",gpu="2",pci="p2"}', values: 1x30}
      - {series: 'rdcd_gpu_health{instance="n2",gpu="0",pci="p0",status="unknown"}', values: 1x30}
      - {series: 'rdcd_paused{instance="n2"}', values: 1x30}
    alert_rule_test:
      - {eval_time: 10m, alertname: RdcdGPUHealthUnknown, exp_alerts: []}
      - eval_time: 20m
        alertname: RdcdGPUHealthUnknown
        exp_alerts:
          - exp_labels: {severity: warning, instance: "n1", gpu: "0", pci: "p0"}
            exp_annotations:
              summary: A GPU cannot be judged, so its faults would go unseen.
              description: GPU 0 (p0) on n1 has no verdict. rdcd health says why.
              runbook: docs/runbook.md#rdcdgpuhealthunknown
  - name: a node that lacks GPUs alerts until that is acknowledged
    interval: 1m
    input_series:
      - {series: 'rdcd_node_fault{instance="n1",rule="missing_gpus",severity="fail",acknowledged="false"}', values: 1x4 stale}
      - {series: 'rdcd_node_fault{instance="n1",rule="missing_gpus",severity="fail",acknowledged="true"}', values: _x5 1x5}
    alert_rule_test:
      - eval_time: 2m
        alertname: RdcdNodeFailed
        exp_alerts:
          - exp_labels: {severity: critical, instance: "n1", rule: "missing_gpus"}
            exp_annotations:
              summary: A node has a fault that belongs to no one GPU.
              description: The node n1 fails the rule missing_gpus. rdcd health gives the evidence and the action.
              runbook: docs/runbook.md#rdcdnodefailed
      - {eval_time: 8m, alertname: RdcdNodeFailed, exp_alerts: []}
  - name: a warning of the node alerts once it has lasted, until it is acknowledged
    interval: 1m
    input_series:
      - {series: 'rdcd_node_fault{instance="n1",rule="switch_error",component="links",severity="warn",acknowledged="false"}', values: 1x7 stale}
      - {series: 'rdcd_node_fault{instance="n1",rule="switch_error",component="links",severity="warn",acknowledged="true"}', values: _x8 1x5}
    alert_rule_test:
      - {eval_time: 3m, alertname: RdcdNodeDegraded, exp_alerts: []}
      - {eval_time: 6m, alertname: RdcdNodeFailed, exp_alerts: []}
      - eval_time: 6m
        alertname: RdcdNodeDegraded
        exp_alerts:
          - exp_labels: {severity: warning, instance: "n1"}
            exp_annotations:
              summary: A node shows signs of trouble that belong to no one GPU.
              description: The node n1 has a warning. rdcd health gives the evidence and the action.
              runbook: docs/runbook.md#rdcdnodedegraded
      - {eval_time: 11m, alertname: RdcdNodeDegraded, exp_alerts: []}
  - name: of GPUs under one load the slow one and the hot one alert, and an idle one or a partition does not
    interval: 1m
    input_series:
      - {series: 'rdcd_gpu_info{instance="n1",gpu="0",pci="p0",name="H100",pod="a"}', values: 1x20}
      - {series: 'rdcd_gpu_utilization_ratio{instance="n1",gpu="0",pci="p0",pod="a"}', values: 1x20}
      - {series: 'rdcd_gpu_power_watts{instance="n1",gpu="0",pci="p0",pod="a"}', values: 650x20}
      - {series: 'rdcd_gpu_clock_hertz{instance="n1",gpu="0",pci="p0",pod="a"}', values: 1900e6x20}
      - {series: 'rdcd_gpu_temperature_celsius{instance="n1",gpu="0",pci="p0",pod="a"}', values: 60x20}
      - {series: 'rdcd_gpu_info{instance="n1",gpu="1",pci="p1",name="H100",pod="b"}', values: 1x20}
      - {series: 'rdcd_gpu_utilization_ratio{instance="n1",gpu="1",pci="p1",pod="b"}', values: 1x20}
      - {series: 'rdcd_gpu_power_watts{instance="n1",gpu="1",pci="p1",pod="b"}', values: 655x20}
      - {series: 'rdcd_gpu_clock_hertz{instance="n1",gpu="1",pci="p1",pod="b"}', values: 1900e6x20}
      - {series: 'rdcd_gpu_temperature_celsius{instance="n1",gpu="1",pci="p1",pod="b"}', values: 60x20}
      - {series: 'rdcd_gpu_info{instance="n1",gpu="2",pci="p2",name="H100",pod="c"}', values: 1x20}
      - {series: 'rdcd_gpu_utilization_ratio{instance="n1",gpu="2",pci="p2",pod="c"}', values: 1x20}
      - {series: 'rdcd_gpu_power_watts{instance="n1",gpu="2",pci="p2",pod="c"}', values: 500x20}
      - {series: 'rdcd_gpu_clock_hertz{instance="n1",gpu="2",pci="p2",pod="c"}', values: 1425e6x20}
      - {series: 'rdcd_gpu_temperature_celsius{instance="n1",gpu="2",pci="p2",pod="c"}', values: 60x20}
      - {series: 'rdcd_gpu_info{instance="n1",gpu="3",pci="p3",name="H100",pod="d"}', values: 1x20}
      - {series: 'rdcd_gpu_utilization_ratio{instance="n1",gpu="3",pci="p3",pod="d"}', values: 1x20}
      - {series: 'rdcd_gpu_power_watts{instance="n1",gpu="3",pci="p3",pod="d"}', values: 660x20}
      - {series: 'rdcd_gpu_clock_hertz{instance="n1",gpu="3",pci="p3",pod="d"}', values: 1900e6x20}
      - {series: 'rdcd_gpu_temperature_celsius{instance="n1",gpu="3",pci="p3",pod="d"}', values: 80x20}
      - {series: 'rdcd_gpu_info{instance="n1",gpu="4",pci="p4",name="H100"}', values: 1x20}
      - {series: 'rdcd_gpu_utilization_ratio{instance="n1",gpu="4",pci="p4"}', values: 0x20}
      - {series: 'rdcd_gpu_power_watts{instance="n1",gpu="4",pci="p4"}', values: 70x20}
      - {series: 'rdcd_gpu_clock_hertz{instance="n1",gpu="4",pci="p4"}', values: 345e6x20}
      - {series: 'rdcd_gpu_temperature_celsius{instance="n1",gpu="4",pci="p4"}', values: 34x20}
      - {series: 'rdcd_gpu_clock_hertz{instance="n1",gpu="0",pci="p0",partition="1"}', values: 100e6x20}
    alert_rule_test:
      - {eval_time: 5m, alertname: RdcdGPUSlow, exp_alerts: []}
      - {eval_time: 5m, alertname: RdcdGPUHot, exp_alerts: []}
      - eval_time: 15m
        alertname: RdcdGPUSlow
        exp_alerts:
          - exp_labels: {severity: warning, instance: "n1", gpu: "2", pci: "p2", name: "H100"}
            exp_annotations:
              summary: A GPU is slower than its neighbours under the same load.
              description: GPU 2 (p2) on n1 runs at 75% of their clock.
              runbook: docs/runbook.md#rdcdgpuslow
      - eval_time: 15m
        alertname: RdcdGPUHot
        exp_alerts:
          - exp_labels: {severity: warning, instance: "n1", gpu: "3", pci: "p3", name: "H100"}
            exp_annotations:
              summary: A GPU is hotter than its neighbours under the same load.
              description: GPU 3 (p3) on n1 is 20 °C above them.
              runbook: docs/runbook.md#rdcdgpuhot
  - name: heavier work, another model and acknowledged throttling make no straggler
    interval: 1m
    input_series:
      - {series: 'rdcd_gpu_info{instance="n1",gpu="0",pci="p0",name="H100"}', values: 1x20}
      - {series: 'rdcd_gpu_utilization_ratio{instance="n1",gpu="0",pci="p0"}', values: 1x20}
      - {series: 'rdcd_gpu_power_watts{instance="n1",gpu="0",pci="p0"}', values: 400x20}
      - {series: 'rdcd_gpu_clock_hertz{instance="n1",gpu="0",pci="p0"}', values: 1980e6x20}
      - {series: 'rdcd_gpu_temperature_celsius{instance="n1",gpu="0",pci="p0"}', values: 50x20}
      - {series: 'rdcd_gpu_info{instance="n1",gpu="1",pci="p1",name="H100"}', values: 1x20}
      - {series: 'rdcd_gpu_utilization_ratio{instance="n1",gpu="1",pci="p1"}', values: 1x20}
      - {series: 'rdcd_gpu_power_watts{instance="n1",gpu="1",pci="p1"}', values: 400x20}
      - {series: 'rdcd_gpu_clock_hertz{instance="n1",gpu="1",pci="p1"}', values: 1980e6x20}
      - {series: 'rdcd_gpu_temperature_celsius{instance="n1",gpu="1",pci="p1"}', values: 50x20}
      - {series: 'rdcd_gpu_info{instance="n1",gpu="2",pci="p2",name="H100"}', values: 1x20}
      - {series: 'rdcd_gpu_utilization_ratio{instance="n1",gpu="2",pci="p2"}', values: 1x20}
      - {series: 'rdcd_gpu_power_watts{instance="n1",gpu="2",pci="p2"}', values: 400x20}
      - {series: 'rdcd_gpu_clock_hertz{instance="n1",gpu="2",pci="p2"}', values: 1980e6x20}
      - {series: 'rdcd_gpu_temperature_celsius{instance="n1",gpu="2",pci="p2"}', values: 50x20}
      - {series: 'rdcd_gpu_info{instance="n1",gpu="3",pci="p3",name="H100"}', values: 1x20}
      - {series: 'rdcd_gpu_utilization_ratio{instance="n1",gpu="3",pci="p3"}', values: 1x20}
      - {series: 'rdcd_gpu_power_watts{instance="n1",gpu="3",pci="p3"}', values: 700x20}
      - {series: 'rdcd_gpu_clock_hertz{instance="n1",gpu="3",pci="p3"}', values: 1500e6x20}
      - {series: 'rdcd_gpu_temperature_celsius{instance="n1",gpu="3",pci="p3"}', values: 75x20}
      - {series: 'rdcd_gpu_info{instance="n1",gpu="4",pci="p4",name="L4"}', values: 1x20}
      - {series: 'rdcd_gpu_utilization_ratio{instance="n1",gpu="4",pci="p4"}', values: 1x20}
      - {series: 'rdcd_gpu_power_watts{instance="n1",gpu="4",pci="p4"}', values: 70x20}
      - {series: 'rdcd_gpu_clock_hertz{instance="n1",gpu="4",pci="p4"}', values: 1200e6x20}
      - {series: 'rdcd_gpu_temperature_celsius{instance="n1",gpu="4",pci="p4"}', values: 75x20}
      - {series: 'rdcd_gpu_info{instance="n1",gpu="5",pci="p5",name="H100"}', values: 1x20}
      - {series: 'rdcd_gpu_utilization_ratio{instance="n1",gpu="5",pci="p5"}', values: 1x20}
      - {series: 'rdcd_gpu_power_watts{instance="n1",gpu="5",pci="p5"}', values: 400x20}
      - {series: 'rdcd_gpu_clock_hertz{instance="n1",gpu="5",pci="p5"}', values: 1200e6x20}
      - {series: 'rdcd_gpu_temperature_celsius{instance="n1",gpu="5",pci="p5"}', values: 85x20}
      - {series: 'rdcd_gpu_fault{instance="n1",gpu="5",pci="p5",rule="thermal_throttling",component="thermal",severity="warn",acknowledged="true"}', values: 1x30}
    alert_rule_test:
      - {eval_time: 15m, alertname: RdcdGPUSlow, exp_alerts: []}
      - {eval_time: 15m, alertname: RdcdGPUHot, exp_alerts: []}
  - name: two GPUs have no median to go by
    interval: 1m
    input_series:
      - {series: 'rdcd_gpu_info{instance="n1",gpu="0",pci="p0",name="H100"}', values: 1x20}
      - {series: 'rdcd_gpu_utilization_ratio{instance="n1",gpu="0",pci="p0"}', values: 1x20}
      - {series: 'rdcd_gpu_power_watts{instance="n1",gpu="0",pci="p0"}', values: 650x20}
      - {series: 'rdcd_gpu_clock_hertz{instance="n1",gpu="0",pci="p0"}', values: 1900e6x20}
      - {series: 'rdcd_gpu_temperature_celsius{instance="n1",gpu="0",pci="p0"}', values: 45x20}
      - {series: 'rdcd_gpu_info{instance="n1",gpu="1",pci="p1",name="H100"}', values: 1x20}
      - {series: 'rdcd_gpu_utilization_ratio{instance="n1",gpu="1",pci="p1"}', values: 1x20}
      - {series: 'rdcd_gpu_power_watts{instance="n1",gpu="1",pci="p1"}', values: 650x20}
      - {series: 'rdcd_gpu_clock_hertz{instance="n1",gpu="1",pci="p1"}', values: 1000e6x20}
      - {series: 'rdcd_gpu_temperature_celsius{instance="n1",gpu="1",pci="p1"}', values: 85x20}
    alert_rule_test:
      - {eval_time: 15m, alertname: RdcdGPUSlow, exp_alerts: []}
      - {eval_time: 15m, alertname: RdcdGPUHot, exp_alerts: []}
  - name: a GPU that is busy at idle power alerts, and one that computes, moves memory or idles does not
    interval: 1m
    input_series:
      - {series: 'rdcd_gpu_utilization_ratio{instance="n1",gpu="0",pci="p0",pod="train"}', values: 1x20}
      - {series: 'rdcd_gpu_power_watts{instance="n1",gpu="0",pci="p0",pod="train"}', values: 130x20}
      - {series: 'rdcd_gpu_power_cap_default_watts{instance="n1",gpu="0",pci="p0",pod="train"}', values: 700x20}
      - {series: 'rdcd_gpu_memory_activity_ratio{instance="n1",gpu="0",pci="p0",pod="train"}', values: 0x20}
      - {series: 'rdcd_gpu_utilization_ratio{instance="n1",gpu="1",pci="p1"}', values: 1x20}
      - {series: 'rdcd_gpu_power_watts{instance="n1",gpu="1",pci="p1"}', values: 650x20}
      - {series: 'rdcd_gpu_power_cap_default_watts{instance="n1",gpu="1",pci="p1"}', values: 700x20}
      - {series: 'rdcd_gpu_utilization_ratio{instance="n1",gpu="2",pci="p2"}', values: 1x20}
      - {series: 'rdcd_gpu_power_watts{instance="n1",gpu="2",pci="p2"}', values: 190x20}
      - {series: 'rdcd_gpu_power_cap_default_watts{instance="n1",gpu="2",pci="p2"}', values: 700x20}
      - {series: 'rdcd_gpu_memory_activity_ratio{instance="n1",gpu="2",pci="p2"}', values: 0.1x20}
      - {series: 'rdcd_gpu_utilization_ratio{instance="n1",gpu="3",pci="p3"}', values: 0x20}
      - {series: 'rdcd_gpu_power_watts{instance="n1",gpu="3",pci="p3"}', values: 70x20}
      - {series: 'rdcd_gpu_power_cap_default_watts{instance="n1",gpu="3",pci="p3"}', values: 700x20}
      - {series: 'rdcd_gpu_memory_activity_ratio{instance="n1",gpu="3",pci="p3"}', values: 0x20}
    alert_rule_test:
      - {eval_time: 5m, alertname: RdcdGPUHung, exp_alerts: []}
      - eval_time: 15m
        alertname: RdcdGPUHung
        exp_alerts:
          - exp_labels: {severity: warning, instance: "n1", gpu: "0", pci: "p0"}
            exp_annotations:
              summary: A GPU is busy at idle power, as when a job waits for a peer that has died.
              description: GPU 0 (p0) on n1 is busy and gets nothing done. rdcd ps names the job.
              runbook: docs/runbook.md#rdcdgpuhung
  - name: a pod or job that leaves its device idle alerts, and bursts, a newcomer or a user's process do not
    interval: 1m
    input_series:
      - {series: 'rdcd_gpu_workload_info{instance="n1",gpu="0",pci="p0",namespace="ml",pod="notebook"}', values: 1x70}
      - {series: 'rdcd_gpu_utilization_max_ratio{instance="n1",gpu="0",pci="p0",namespace="ml",pod="notebook"}', values: 0x70}
      - {series: 'rdcd_gpu_workload_info{instance="n1",gpu="1",pci="p1",partition="2",job_id="7"}', values: 1x70}
      - {series: 'rdcd_gpu_utilization_max_ratio{instance="n1",gpu="1",pci="p1",partition="2"}', values: 0x70}
      - {series: 'rdcd_gpu_workload_info{instance="n1",gpu="1",pci="p1",partition="3",job_id="8"}', values: 1x70}
      - {series: 'rdcd_gpu_utilization_max_ratio{instance="n1",gpu="1",pci="p1",partition="3"}', values: 1x70}
      - {series: 'rdcd_gpu_utilization_max_ratio{instance="n1",gpu="1",pci="p1"}', values: 0.125x70}
      - {series: 'rdcd_gpu_workload_info{instance="n1",gpu="2",pci="p2",namespace="ml",pod="bursts"}', values: 1x70}
      - {series: 'rdcd_gpu_utilization_max_ratio{instance="n1",gpu="2",pci="p2"}', values: 0x30 0.9 0x39}
      - {series: 'rdcd_gpu_workload_info{instance="n1",gpu="3",pci="p3",namespace="ml",pod="new"}', values: _x40 1x30}
      - {series: 'rdcd_gpu_utilization_max_ratio{instance="n1",gpu="3",pci="p3"}', values: 0x70}
      - {series: 'rdcd_gpu_workload_info{instance="n1",gpu="4",pci="p4",user="gdm"}', values: 1x70}
      - {series: 'rdcd_gpu_utilization_max_ratio{instance="n1",gpu="4",pci="p4"}', values: 0x70}
      - {series: 'rdcd_gpu_workload_info{instance="n1",gpu="5",pci="p5",partition="0",job_id="9"}', values: 1x70}
      - {series: 'rdcd_gpu_utilization_max_ratio{instance="n1",gpu="5",pci="p5"}', values: 0x70}
      - {series: 'rdcd_gpu_workload_info{instance="n1",gpu="6",pci="p6",partition="0",job_id="10"}', values: 1x70}
      - {series: 'rdcd_gpu_utilization_max_ratio{instance="n1",gpu="6",pci="p6"}', values: 0.5x70}
    alert_rule_test:
      - {eval_time: 50m, alertname: RdcdGPUAllocatedButIdle, exp_alerts: []}
      - eval_time: 65m
        alertname: RdcdGPUAllocatedButIdle
        exp_alerts:
          - exp_labels: {severity: info, instance: "n1", gpu: "0", pci: "p0", namespace: "ml", pod: "notebook"}
            exp_annotations:
              summary: A pod or job holds a GPU and does not use it.
              description: Pod ml/notebook has left GPU 0 (p0) on n1 idle for an hour.
              runbook: docs/runbook.md#rdcdgpuallocatedbutidle
          - exp_labels: {severity: info, instance: "n1", gpu: "1", pci: "p1", partition: "2", job_id: "7"}
            exp_annotations:
              summary: A pod or job holds a GPU and does not use it.
              description: Job 7 has left GPU 1.2 (p1) on n1 idle for an hour.
              runbook: docs/runbook.md#rdcdgpuallocatedbutidle
          - exp_labels: {severity: info, instance: "n1", gpu: "5", pci: "p5", partition: "0", job_id: "9"}
            exp_annotations:
              summary: A pod or job holds a GPU and does not use it.
              description: Job 9 has left GPU 5.0 (p5) on n1 idle for an hour.
              runbook: docs/runbook.md#rdcdgpuallocatedbutidle
