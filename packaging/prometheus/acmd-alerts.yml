# Alert rules for acmd. List this file under rule_files in prometheus.yml, and scrape the job as "acmd".
groups:
  - name: acmd
    rules:
      # node_exporter tells a dead daemon from a host that is off or booting. Without it, only time does.
      - record: machine:up
        expr: label_replace(up{job=~"acmd|node.*"}, "machine", "$1", "instance", "(.*?)(:[0-9]+)?")

      - alert: AcmdDown
        expr: >
          machine:up{job="acmd"} == 0 and on (machine) machine:up{job!="acmd"} == 1
          or (machine:up{job="acmd"} == 0 and max_over_time(machine:up{job="acmd"}[30m]) == 0)
          unless on (machine) machine:up{job!="acmd"}
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "acmd on {{ $labels.instance }} does not answer."

      # One alert for the whole cluster: all hosts lose the subnet manager together. On a large one, some port is
      # always silent for a moment, so the same ports must stay so.
      - alert: AcmdSaSilent
        expr: count(acmd_sa_silent == 1 and min_over_time(acmd_sa_silent[2m]) == 1 and acmd_sa_silent offset 2m == 1)
        labels:
          severity: critical
        annotations:
          summary: "The SA does not answer on {{ $value }} ports. Check the subnet manager."

      - alert: AcmdSaSlow
        expr: histogram_quantile(0.9, sum by (le) (rate(acmd_sa_latency_seconds_bucket[10m]))) > 0.3
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Over a tenth of the SA's answers take more than 300 ms. Run 'acmctl doctor'."

      - alert: AcmdHostFault
        expr: acmd_problems{severity="error"} > 0 unless on (instance) acmd_sa_silent == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "acmd on {{ $labels.instance }} has found a fault. Run 'acmctl doctor' there."

      - alert: AcmdWrongPaths
        expr: >
          count(increase(acmd_audits_total{result="different"}[30m]) > 0
          or increase(acmd_observed_total{result="different"}[30m]) > 0)
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} hosts have held a path that differs from the SA's. Run 'acmctl history' there."

      # Some requests are declined by design. For a destination that is down, a failure is the right answer, and
      # its clients keep asking.
      - alert: AcmdResolvesFailing
        expr: >
          sum by (instance) (rate(acmd_failures_total{reason!~"declined|not_cached|no_path|no_peer_answered"}[10m]))
          / (sum by (instance) (rate(acmd_answers_total[10m])) > 0.1) > 0.1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "Over a tenth of the questions on {{ $labels.instance }} fail. Run 'acmctl monitor failure'."

      - alert: AcmdQosDefeatsCache
        expr: >
          (sum(increase(acmd_qos_needless_queries_total[1h])) > 1000)
          / sum(increase(acmd_sa_requests_total[1h])) > 0.5
        labels:
          severity: warning
        annotations:
          summary: "Most SA queries fetch a known path for another service ID. Set qos_service_ids, or publish the map."

      # A fabric with routers needs ibarr.
      - alert: AcmdSecondListener
        expr: count(acmd_kernel_other_listeners > 0) unless sum(acmd_kernel_requests_total{result="routed"}) > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "On {{ $value }} hosts another program takes the kernel's requests too. Run 'acmctl doctor' there."
