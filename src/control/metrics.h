// Metrics, in Prometheus's text format.
#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "base/tally.h"

namespace acmd {

// One reading of all metrics. A metric's samples may be added in any order. Names get the prefix "acmd_".
class MetricsPage {
 public:
  struct Metric {
    std::string_view name;
    std::string_view help;
  };
  using Labels = std::initializer_list<std::pair<std::string_view, std::string_view>>;

  void gauge(Metric metric, double value, Labels labels = {});
  // The name ends in "_total".
  void counter(Metric metric, uint64_t value, Labels labels = {});
  void histogram(Metric metric, const LatencyHistogram& value, Labels labels = {});

  // A sample for each of the tally's names, under `label`.
  template <class Enum>
  void counters(Metric metric, std::string_view label, const Tally<Enum>& tally) {
    tally.for_each([&](std::string_view name, uint64_t count) { counter(metric, count, {{label, name}}); });
  }
  // Adds to acmd_dropped_total. Counts of the same reason are summed.
  template <class Enum>
  void drops(const Tally<Enum>& tally) {
    tally.for_each([&](std::string_view reason, uint64_t count) { drops_[reason] += count; });
  }

  const std::map<std::string_view, uint64_t>& drops() const { return drops_; }
  std::string text() const;

 private:
  std::string& family(Metric metric, std::string_view type);

  std::map<std::string_view, std::string> families_;
  std::map<std::string_view, uint64_t> drops_;
};

// Adds one part's metrics. It is called only when somebody asks.
using MetricsSource = std::function<void(MetricsPage&)>;

}  // namespace acmd
