#include "control/monitor.h"

#include <bitset>
#include <deque>
#include <nlohmann/json.hpp>

#include "control/records.h"

namespace acmd {
namespace {

constexpr auto kTopicNames = names(Topic{});
using Topics = std::bitset<kTopicNames.size()>;

std::string_view published_name(Severity severity) {
  if (severity == Severity::error) return "error";
  return severity == Severity::warning ? "warning" : "info";
}

}  // namespace

Duration wall_time() { return std::chrono::system_clock::now().time_since_epoch(); }

Json event_json(Duration time, std::string_view topic, Severity severity, std::string_view message) {
  return {{"time", json_seconds(time)},
          {"topic", topic},
          {"severity", published_name(severity)},
          {"message", message}};
}

class Monitor::Reader {
 public:
  Reader(Monitor& monitor, ControlCall& call, Topics topics)
      : monitor_(monitor), call_(call), topics_(topics) {
    events_.push_back({wall_time(), "monitor", Severity::info, "watching"});
    monitor_.readers_.insert(this);
    monitor_.log_.set_watcher(
        [&monitor](const LogSubject& subject, Severity severity, std::string_view line) {
          for (Reader* const reader : monitor.readers_) reader->hear(subject, severity, line);
        });
  }
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;
  ~Reader() {
    monitor_.readers_.erase(this);
    if (monitor_.readers_.empty()) monitor_.log_.set_watcher({});
  }

  bool step() {
    if (!events_.empty()) {
      const Event& event = events_.front();
      call_.item(event_json(event.time, event.topic, event.severity, event.message));
      events_.pop_front();
      return true;
    }
    if (lost_ != 0) {
      Json item = event_json(wall_time(), "monitor", Severity::warning,
                             fmt::format("{} events were lost: this reader is too slow", lost_));
      item["lost"] = std::exchange(lost_, 0);
      call_.item(item);
    }
    return false;
  }

 private:
  struct Event {
    Duration time;
    std::string_view topic;
    Severity severity;
    std::string message;
  };

  // Once one is lost, all are until the queue is empty: the notice then stands where the gap is.
  void hear(const LogSubject& subject, Severity severity, std::string_view line) {
    if (!topics_[static_cast<size_t>(subject.topic)] || !call_.may_see(subject.owner)) return;
    if (lost_ != 0 || events_.size() == kMaxQueuedEvents) {
      ++lost_;
      monitor_.drops_.add(MonitorDrop::slow_reader);
      return;
    }
    events_.push_back({wall_time(), name_of(subject.topic), severity, std::string{line}});
    call_.wake();
  }

  Monitor& monitor_;
  ControlCall& call_;
  Topics topics_;
  std::deque<Event> events_;
  uint64_t lost_ = 0;
};

void Monitor::watch(ControlCall& call) {
  Topics topics;
  for (const std::string& name : call.request().texts("topics")) {
    const auto* const found = std::ranges::find(kTopicNames, name);
    if (found == kTopicNames.end()) {
      call.request().reject("topics", "must be among miss, failure, fabric and daemon");
    } else {
      topics.set(static_cast<size_t>(found - kTopicNames.begin()));
    }
  }
  if (!call.arguments_ok()) return;
  if (topics.none()) topics.set();
  call.produce([reader = std::make_shared<Reader>(*this, call, topics)] { return reader->step(); });
}

}  // namespace acmd
