#include "resolve/table_fetch.h"

#include <algorithm>
#include <utility>

#include "resolve/path_request.h"

namespace acmd {

TableFetch::TableFetch(ResolveContext& context, Port& port, Hooks hooks)
    : context_(context),
      port_(port),
      hooks_(std::move(hooks)),
      slow_timer_(context.scheduler, hooks_.on_give_up) {}

void TableFetch::note_miss(bool others_waiting) {
  const TimePoint now = context_.now();
  if (fetch_ || now < not_before_) return;
  if (misses_ == 0 || (now - burst_start_ > kBurstTime && !others_waiting)) {
    burst_start_ = now;
    misses_ = 0;
    chance_ = to_seconds(context_.scheduler.jitter(1s));
  }
  ++misses_;
}

bool TableFetch::note_answer(Duration latency, PKey pkey) {
  const size_t size = last_size_ != 0 ? last_size_ : port_.fabric_size();
  if (!context_.options.table_fetch || misses_ < std::max(kLeastBurst, size * kBurstPercent / 100))
    return false;
  const double queries_per_table = static_cast<double>(size) / kRecordsPerQuery;
  chance_ +=
      to_seconds(kSharedTableTime) / (to_seconds(std::max<Duration>(latency, 1us)) * queries_per_table);
  if (chance_ < 1) return false;

  const TimePoint now = context_.now();
  misses_ = 0;
  context_.stats.activity.add(Activity::table_fetch);
  SaRequest request = path_request(
      SaMethod::get_table, {.sgid = port_.info().gid, .pkey = pkey, .path_count = 1}, Requester::daemon());
  request.optional = true;
  fetch_ = port_.sa().send(std::move(request), [this, now](const SaReply& reply) { on_reply(reply, now); });
  slow_timer_.start(kSlow);
  return true;
}

void TableFetch::on_reply(const SaReply& reply, TimePoint asked) {
  fetch_.reset();
  slow_timer_.stop();
  std::optional<std::vector<PathRecord>> table = path_table(reply, context_.limits.paths / 2);
  if (!table || table->empty()) {
    not_before_ = context_.now() + failure_backoff_.next(context_.scheduler);
    context_.stats.activity.add(Activity::table_failure);
    context_.log.info(Topic::fabric, "{}: the SA gave no usable table of paths; asking for each path instead",
                      port_.info().id);
    return hooks_.on_give_up();
  }
  failure_backoff_.reset();
  not_before_ = context_.now() + kCoolDown;
  last_size_ = table->size();
  context_.log.verbose(Topic::fabric, "{}: fetched a table of {} paths in {}", port_.info().id, table->size(),
                       human(context_.now() - asked));
  hooks_.on_table(std::move(*table), asked);
}

void TableFetch::start_over() {
  fetch_.reset();
  slow_timer_.stop();
  misses_ = 0;
  not_before_ = {};
}

}  // namespace acmd
