// Metrics, in Prometheus's text format.
#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/counters.h"

namespace acmd {

// One reading of all metrics. Samples may be added in any order, and those with the same name and labels are
// summed. Names get the prefix "acmd_". Names and help texts are literals; label values are printable.
class MetricsPage {
 public:
  struct Metric {
    std::string_view name;
    std::string_view help;
  };
  using Labels = std::initializer_list<std::pair<std::string_view, std::string_view>>;

  struct Sample {
    std::string name;
    std::vector<std::pair<std::string_view, std::string>> labels;
    double value = 0;
  };
  struct Family {
    std::string_view help;
    std::string_view type;
    std::vector<Sample> samples;
  };

  template <class Number>
  void gauge(Metric metric, Number value, Labels labels = {}) {
    add(metric, "gauge", sample_of(metric, "", labels, static_cast<double>(value)));
  }
  // The name ends in "_total".
  template <class Number>
  void counter(Metric metric, Number value, Labels labels = {}) {
    add(metric, "counter", sample_of(metric, "", labels, static_cast<double>(value)));
  }
  void histogram(Metric metric, const LatencyHistogram& value, Labels labels = {});

  // A sample for each of the tally's names, under `label`.
  template <class Enum>
  void counters(Metric metric, std::string_view label, const Counters<Enum>& counts) {
    counts.for_each([&](std::string_view name, uint64_t count) { counter(metric, count, {{label, name}}); });
  }
  // Adds to acmd_dropped_total.
  template <class Enum>
  void drops(const Counters<Enum>& counts) {
    counters({"dropped_total", "Messages, requests and connections that were dropped."}, "reason", counts);
  }

  const std::map<std::string_view, Family>& families() const { return families_; }
  std::string text() const;

 private:
  static Sample sample_of(Metric metric, std::string_view suffix, Labels labels, double value);
  void add(Metric metric, std::string_view type, Sample sample);

  std::map<std::string_view, Family> families_;
};

// Adds one part's metrics. It is called only when somebody asks.
using MetricsSource = std::function<void(MetricsPage&)>;

}  // namespace acmd
