#include "apps/acmd-map/metrics.h"

#include "control/metrics.h"

namespace acmd::publisher {

std::string metrics_text(const Status& status, bool withdrawn, const Serving& serving, TimePoint now,
                         map::WallTime wall) {
  const auto timestamp = [](map::WallTime time) { return to_seconds(time.time_since_epoch()); };
  MetricsPage page;
  page.gauge({"publisher_timestamp_seconds", "When these metrics were written."}, timestamp(wall));
  page.gauge({"publisher_withdrawn", "Whether an operator has withdrawn the map."}, withdrawn);
  page.gauge({"publisher_hosts", "Ports that have had an offer in the last 15 minutes."}, serving.hosts);
  page.gauge({"publisher_standing_by", "Whether it leaves the map to another publisher."},
             serving.resting.starts_with("standing by"));
  page.gauge({"publisher_qos_unknown", "Whether QoS is on and its policy is not known."},
             status.qos == map::Qos::unknown);
  page.gauge({"publisher_unmapped_partitions", "Partitions that it knows of and has no map for."},
             status.unmapped.size());
  page.gauge({"publisher_look_seconds", "The SA's time for the last round."}, to_seconds(status.round_cost));
  page.counter({"publisher_sa_requests_total", "Requests to the SA."}, status.requests);
  page.counter({"publisher_sa_seconds_total", "Whole seconds of the SA's time, by the requests' sizes."},
               static_cast<uint64_t>(status.sa_time / 1s));
  page.counters({"publisher_changes_total", "Changes of the fabric that it has followed."}, "cause",
                status.changes);
  constexpr MetricsPage::Metric kFailures{"publisher_failures_total",
                                          "Times that a head could not be renewed."};
  page.counter(kFailures, status.failed_rounds, {{"step", "look"}});
  page.counter(kFailures, status.failed_writes, {{"step", "write"}});

  for (const auto& [pkey, partition] : status.partitions) {
    const std::string name = partition_label(pkey);
    const MetricsPage::Labels labels{{"pkey", name}};
    const map::Head head = partition.head.value_or(map::Head{});
    page.gauge({"publisher_seen_timestamp_seconds", "When the fabric was last seen to agree with the map."},
               timestamp(head.seen), labels);
    page.gauge(
        {"publisher_rows", "Sources times QoS profiles, by the share of their paths that is published."},
        head.rows, labels);
    page.gauge({"publisher_rows_wanted", "The same of a whole map."}, head.rows_wanted, labels);
    page.gauge({"publisher_version_bytes", "The size of the published version's files."},
               head.version_size + head.base_size, labels);
    page.gauge({"publisher_oldest_row_seconds", "How long ago the oldest part of the SA's tables was read."},
               to_seconds(now - status.oldest_read), labels);
  }
  return page.text();
}

}  // namespace acmd::publisher
