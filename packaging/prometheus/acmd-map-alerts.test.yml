# promtool test rules acmd-map-alerts.test.yml
rule_files: [acmd-map-alerts.yml]
evaluation_interval: 1m

tests:
  - name: a partition that is no longer renewed, and a server with no map
    interval: 1m
    input_series:
      - {series: 'up{job="acmd-map", instance="one"}', values: "1x15"}
      - {series: 'up{job="acmd-map", instance="two"}', values: "1x15"}
      - {series: 'up{job="acmd-map", instance="standby"}', values: "1x15"}
      - {series: 'acmd_publisher_standing_by{instance="standby"}', values: "1x15"}
      - {series: 'acmd_publisher_seen_timestamp_seconds{instance="one", pkey="0xffff"}', values: "0+60x15"}
      - {series: 'acmd_publisher_seen_timestamp_seconds{instance="one", pkey="0x8001"}', values: "0 60x14"}
    alert_rule_test:
      - alertname: AcmdMapStale
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning, instance: one, pkey: "0x8001"}
            exp_annotations: {summary: "The map of partition 0x8001 is not renewed. See the log of acmd-map."}
      - alertname: AcmdMapMissing
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, job: acmd-map, instance: two}
            exp_annotations: {summary: "two serves no map. Run 'acmd-map status' there."}

  - name: a map that keeps starting over, beside one that was filled once and lacks a few paths
    interval: 1m
    input_series:
      - {series: 'acmd_publisher_rows{pkey="0xffff"}', values: "50x4 100x4 50x4 100x4 50x4 100x4 50x4 100x4 50x4 100x4 50x4 100x4"}
      - {series: 'acmd_publisher_rows{pkey="0x8001"}', values: "0x9 98x50"}
      - {series: 'acmd_publisher_rows_wanted{pkey="0xffff"}', values: "100x400"}
      - {series: 'acmd_publisher_rows_wanted{pkey="0x8001"}', values: "100x400"}
    alert_rule_test:
      - alertname: AcmdMapIncomplete
        eval_time: 59m
        exp_alerts:
          - exp_labels: {severity: warning, pkey: "0xffff"}
            exp_annotations: {summary: "The map of partition 0xffff often lacks over a tenth of its paths. Run 'acmd-map status'."}

  - name: an outage of ten minutes that an idle host remembers, and then a lasting fault
    interval: 1m
    input_series:
      - {series: 'acmd_map_unusable{instance="one", port="mlx5_0/1"}', values: "1x70 0x9 1x100"}
      - {series: 'acmd_map_unusable{instance="one", port="mlx5_1/1"}', values: "1x70 0x9 1x100"}
    alert_rule_test:
      - {alertname: AcmdMapUnusable, eval_time: 70m, exp_alerts: []}
      - alertname: AcmdMapUnusable
        eval_time: 175m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "1 hosts cannot use the fabric map. Run 'acmctl doctor' there."}
