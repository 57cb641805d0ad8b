#include "control/metrics.h"

#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include <algorithm>

namespace acmd {

MetricsPage::Sample MetricsPage::sample_of(Metric metric, std::string_view suffix, Labels labels,
                                           double value) {
  return {fmt::format("acmd_{}{}", metric.name, suffix), {labels.begin(), labels.end()}, value};
}

void MetricsPage::histogram(Metric metric, const LatencyHistogram& value, Labels labels) {
  const auto& bounds = LatencyHistogram::kBounds;
  double count = 0;
  for (size_t i = 0; i < value.counts.size(); ++i) {
    count += static_cast<double>(value.counts[i]);
    Sample bucket = sample_of(metric, "_bucket", labels, count);
    bucket.labels.emplace_back("le", i < bounds.size() ? fmt::format("{}", to_seconds(bounds[i])) : "+Inf");
    add(metric, "histogram", std::move(bucket));
  }
  add(metric, "histogram", sample_of(metric, "_sum", labels, to_seconds(value.sum)));
  add(metric, "histogram", sample_of(metric, "_count", labels, count));
}

void MetricsPage::add(Metric metric, std::string_view type, Sample sample) {
  auto& samples = families_.try_emplace(metric.name, Family{metric.help, type}).first->second.samples;
  const auto same = std::ranges::find_if(samples, [&](const Sample& other) {
    return other.name == sample.name && other.labels == sample.labels;
  });
  if (same == samples.end()) {
    samples.push_back(std::move(sample));
  } else {
    same->value += sample.value;
  }
}

std::string MetricsPage::text() const {
  std::string text;
  for (const auto& [name, family] : families_) {
    text += fmt::format("# HELP acmd_{0} {1}\n# TYPE acmd_{0} {2}\n", name, family.help, family.type);
    for (const Sample& sample : family.samples) {
      text += sample.name;
      char separator = '{';
      for (const auto& [label, value] : sample.labels) {
        text += fmt::format("{}{}=\"{}\"", std::exchange(separator, ','), label,
                            absl::StrReplaceAll(value, {{"\\", "\\\\"}, {"\"", "\\\""}}));
      }
      text += fmt::format("{} {}\n", sample.labels.empty() ? "" : "}", sample.value);
    }
  }
  return text;
}

}  // namespace acmd
