# promtool test rules acmd-alerts.test.yml
rule_files: [acmd-alerts.yml]
evaluation_interval: 1m

tests:
  - name: a dead daemon, beside one that restarts, a host that is off, and two without node_exporter
    interval: 1m
    input_series:
      - {series: 'up{job="acmd", instance="dead:9125"}', values: "1 0x60"}
      - {series: 'up{job="node", instance="dead:9100"}', values: "1x61"}
      - {series: 'up{job="acmd", instance="restarts:9125"}', values: "1x5 0 0 1x55"}
      - {series: 'up{job="node", instance="restarts:9100"}', values: "1x61"}
      - {series: 'up{job="acmd", instance="off:9125"}', values: "1 0x60"}
      - {series: 'up{job="node", instance="off:9100"}', values: "1 0x60"}
      - {series: 'up{job="acmd", instance="boots"}', values: "1 0x19 1x40"}
      - {series: 'up{job="acmd", instance="gone"}', values: "1 0x60"}
    alert_rule_test:
      - alertname: AcmdDown
        eval_time: 18m
        exp_alerts:
          - &dead
            exp_labels: {severity: warning, job: acmd, instance: "dead:9125", machine: dead}
            exp_annotations: {summary: "acmd on dead:9125 does not answer."}
      - alertname: AcmdDown
        eval_time: 40m
        exp_alerts:
          - *dead
          - exp_labels: {severity: warning, job: acmd, instance: gone, machine: gone}
            exp_annotations: {summary: "acmd on gone does not answer."}

  - name: ports that are silent one after another
    interval: 1m
    input_series:
      - {series: 'acmd_sa_silent{instance="node1"}', values: "1 1 0 0 1 1 0"}
      - {series: 'acmd_sa_silent{instance="node2"}', values: "0 0 1 1 0 0 1"}
    alert_rule_test:
      - {alertname: AcmdSaSilent, eval_time: 5m, exp_alerts: []}

  - name: a lost subnet manager is one alert, and hides no other host's fault
    interval: 1m
    input_series:
      - {series: 'acmd_sa_silent{instance="node1", port="mlx5_0/1"}', values: "0 1x10"}
      - {series: 'acmd_sa_silent{instance="node2", port="mlx5_0/1"}', values: "0 1x10"}
      - {series: 'acmd_sa_silent{instance="node3", port="mlx5_0/1"}', values: "0x11"}
      - {series: 'acmd_problems{instance="node1", severity="error"}', values: "0 1x10"}
      - {series: 'acmd_problems{instance="node3", severity="error"}', values: "1x11"}
      - {series: 'acmd_problems{instance="node4", severity="warning"}', values: "1x11"}
    alert_rule_test:
      - {alertname: AcmdSaSilent, eval_time: 2m, exp_alerts: []}
      - alertname: AcmdSaSilent
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "The SA does not answer on 2 ports. Check the subnet manager."}
      - alertname: AcmdHostFault
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: node3}
            exp_annotations: {summary: "acmd on node3 has found a fault. Run 'acmctl doctor' there."}

  - name: an SA that turns slow
    interval: 1m
    input_series:
      - {series: 'acmd_sa_latency_seconds_bucket{instance="node1", le="0.3"}', values: "0+100x20 2050+50x30"}
      - {series: 'acmd_sa_latency_seconds_bucket{instance="node1", le="1"}', values: "0+100x51"}
      - {series: 'acmd_sa_latency_seconds_bucket{instance="node1", le="+Inf"}', values: "0+100x51"}
    alert_rule_test:
      - {alertname: AcmdSaSlow, eval_time: 20m, exp_alerts: []}
      - alertname: AcmdSaSlow
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Over a tenth of the SA's answers take more than 300 ms. Run 'acmctl doctor'."}

  - name: failures count, but not declined requests, those for a dead server or those of an idle host
    interval: 1m
    input_series:
      - {series: 'acmd_answers_total{instance="node1", outcome="hit"}', values: "0+60x30"}
      - {series: 'acmd_answers_total{instance="node1", outcome="failure"}', values: "0+60x30"}
      - {series: 'acmd_failures_total{instance="node1", reason="sa_refused"}', values: "0+60x30"}
      - {series: 'acmd_answers_total{instance="node2", outcome="failure"}', values: "0+60x30"}
      - {series: 'acmd_failures_total{instance="node2", reason="declined"}', values: "0+60x30"}
      - {series: 'acmd_answers_total{instance="node3", outcome="failure"}', values: "0+1x30"}
      - {series: 'acmd_failures_total{instance="node3", reason="sa_refused"}', values: "0+1x30"}
      - {series: 'acmd_answers_total{instance="node4", outcome="failure"}', values: "0+60x30"}
      - {series: 'acmd_failures_total{instance="node4", reason="no_path"}', values: "0+60x30"}
    alert_rule_test:
      - alertname: AcmdResolvesFailing
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, instance: node1}
            exp_annotations: {summary: "Over a tenth of the questions on node1 fail. Run 'acmctl monitor failure'."}

  - name: wrong paths are one alert, which ends
    interval: 1m
    input_series:
      - {series: 'acmd_audits_total{instance="node1", result="different"}', values: "0x4 1x60"}
      - {series: 'acmd_audits_total{instance="node2", result="same"}', values: "0+1x65"}
      - {series: 'acmd_observed_total{instance="node3", result="different"}', values: "0x4 3x60"}
    alert_rule_test:
      - {alertname: AcmdWrongPaths, eval_time: 3m, exp_alerts: []}
      - alertname: AcmdWrongPaths
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "2 hosts have held a path that differs from the SA's. Run 'acmctl history' there."}
      - {alertname: AcmdWrongPaths, eval_time: 50m, exp_alerts: []}

  - name: QoS that defeats the cache, until it is mended
    interval: 1m
    input_series:
      - {series: 'acmd_qos_needless_queries_total{instance="node1"}', values: "0+90x30 2700x90"}
      - {series: 'acmd_sa_requests_total{instance="node1"}', values: "0+100x120"}
    alert_rule_test:
      - alertname: AcmdQosDefeatsCache
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "Most SA queries fetch a known path for another service ID. Set qos_service_ids, or publish the map."
      - {alertname: AcmdQosDefeatsCache, eval_time: 100m, exp_alerts: []}

  - name: a second listener, until it turns out to be needed
    interval: 1m
    input_series:
      - {series: 'acmd_kernel_other_listeners{instance="node1"}', values: "1x60"}
      - {series: 'acmd_kernel_requests_total{instance="node1", result="routed"}', values: "0x40 1x20"}
    alert_rule_test:
      - alertname: AcmdSecondListener
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "On 1 hosts another program takes the kernel's requests too. Run 'acmctl doctor' there."
      - {alertname: AcmdSecondListener, eval_time: 50m, exp_alerts: []}
