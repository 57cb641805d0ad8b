# Alert rules for the fabric map. Scrape /metrics of each publisher, at port 9126, as the job "acmd-map".
groups:
  - name: acmd-map
    rules:
      # The file of metrics outlives the publisher, so this tells of its death too.
      - alert: AcmdMapStale
        expr: time() - acmd_publisher_seen_timestamp_seconds > 120
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "The map of partition {{ $labels.pkey }} is not renewed. See the log of acmd-map."

      - alert: AcmdMapMissing
        expr: >
          up{job="acmd-map"} unless on (instance)
          (acmd_publisher_seen_timestamp_seconds or acmd_publisher_standing_by == 1)
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} serves no map. Run 'acmd-map status' there."

      # Minutes of the last hour, since a map that keeps starting over is never incomplete for long.
      - alert: AcmdMapIncomplete
        expr: count_over_time((acmd_publisher_rows < 0.9 * acmd_publisher_rows_wanted)[1h:1m]) > 15
        labels:
          severity: warning
        annotations:
          summary: "The map of partition {{ $labels.pkey }} often lacks over a tenth of its paths. Run 'acmd-map status'."

      - alert: AcmdMapPolicyUnknown
        expr: acmd_publisher_qos_unknown == 1
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "QoS is on, and acmd-map has no policy file that it understands."

      # From the hosts' own metrics.
      - alert: AcmdMapContradicted
        expr: sum(increase(acmd_map_events_total{event="mismatch"}[1h])) > 50
        labels:
          severity: warning
        annotations:
          summary: "Hosts keep finding that the SA contradicts the map. Run 'acmd-map check'."

      # An idle host remembers a failure for an hour, so a short outage must not count.
      - alert: AcmdMapUnusable
        expr: count(max by (instance) (acmd_map_unusable) == 1)
        for: 90m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} hosts cannot use the fabric map. Run 'acmctl doctor' there."
