#include "paths/sa_table.h"

#include <algorithm>
#include <utility>

namespace acmd {
namespace {

constexpr size_t kLoadSlice = 256;
constexpr size_t kMostKinds = 256;
// Or the renewals of the same few paths would add up to a table in the end.
constexpr Duration kLongestBurst = 30s;
constexpr Duration kLongestTrust = 1min;

}  // namespace

void SaTable::start_over() {
  cost_.stop();
  fetch_.reset();
  load_timer_.stop();
  records_ = std::vector<PathRecord>{};
  misses_.clear();
  not_before_ = {};
  as_of_.reset();
}

std::optional<PathConstraints> SaTable::kind_of(PathQuery query) const {
  query.constraints.reversible = true;
  const PathKey key = cache_.key_of(cache_.shared_form(query));
  if (key.dlid || key.slid) return std::nullopt;
  return key.constraints;
}

bool SaTable::worth_counting(const PathConstraints& kind) const {
  if (!env_.options.table_fetch || (env_.now() < not_before_ && failed_under_ == port_.trust().horizon()))
    return false;
  // OpenSM logs ERR 1F1A for each port that does not share the P_Key (pr_rcv_get_path_parms()). Only a full
  // member of the default partition is sure to share it with all.
  if (local_.pkey != kDefaultPKey) return false;
  if (kind != kind_) return true;
  // What the last table lacked, the next would lack too.
  const Lease lease = shorter(env_.path_lease(), kLongestTrust);
  const bool last_is_fresh =
      as_of_ && judge(*as_of_, port_.trust().horizon(), lease, env_.now()) == Verdict::serve;
  return !fetch_ && !load_timer_.running() && !last_is_fresh;
}

void SaTable::note_miss(const PathQuery& query, bool others_waiting) {
  const TimePoint now = env_.now();
  const std::optional<PathConstraints> kind = kind_of(query);
  if (!kind || !worth_counting(*kind)) return;
  if (misses_.empty() || now - burst_start_ > (others_waiting ? kLongestBurst : kBurstTime)) {
    burst_start_ = now;
    misses_.clear();
    chance_ = to_seconds(env_.scheduler.jitter(1s));
  }
  if (misses_.size() >= kMostKinds) {
    absl::erase_if(misses_, [](const auto& each) { return each.second < kLeastBurst; });
    if (misses_.size() >= kMostKinds / 2) misses_.clear();
  }
  ++misses_[*kind];
}

void SaTable::note_answer(const PathQuery& query, Duration latency) {
  const std::optional<PathConstraints> kind = kind_of(query);
  if (!kind || fetch_ || load_timer_.running()) return;
  const auto misses = misses_.find(*kind);
  if (misses == misses_.end() || misses->second < kLeastBurst) return;
  cost_.search(misses->second, local_.pkey);
  if (!cost_.reached_by(misses->second)) return;
  const double queries = static_cast<double>(cost_.records()) / TableCost::kRecordsPerQuery;
  chance_ += to_seconds(kSharedTableTime) / (to_seconds(std::max<Duration>(latency, 1us)) * queries);
  if (chance_ < 1) return;

  misses_.erase(misses);
  chance_ = to_seconds(env_.scheduler.jitter(1s));
  kind_ = *kind;
  as_of_.reset();
  env_.stats.activity.add(Activity::table_fetch);
  const PathQuery all{.sgid = port_.info().gid, .pkey = local_.pkey, .path_count = 1, .constraints = kind_};
  fetch_ = port_.sa().send(path_request(SaMethod::get_table, all, {.optional = true}),
                           [this](const SaReply& reply) { on_reply(reply); });
  fetch_began_ = env_.now();
  news_.notify();
}

void SaTable::on_reply(const SaReply& reply) {
  fetch_.reset();
  std::optional<std::vector<PathRecord>> table = path_table(reply, env_.limits.paths / 2);
  if (!table || table->empty()) {
    misses_.clear();
    not_before_ = env_.now() + failure_backoff_.next(env_.scheduler);
    failed_under_ = port_.trust().horizon();
    env_.stats.activity.add(Activity::table_failure);
    env_.log.info(Topic::fabric, "{}: the SA gave no usable table of paths; asking for each path instead",
                  port_.info().id);
    return news_.notify();
  }
  failure_backoff_.reset();
  // Constraints leave out ports that the SA has had to look at all the same.
  if (kind_ == PathConstraints{}) cost_.saw_table(table->size());
  env_.log.verbose(Topic::fabric, "{}: fetched a table of {} paths in {}", port_.info().id, table->size(),
                   human(reply.latency));
  records_ = std::move(*table);
  loaded_ = 0;
  as_of_ = reply.sent;
  cache_.reserve(records_.size());
  load_timer_.start({});
}

void SaTable::load_slice() {
  const PortInfo& port = port_.info();
  const TimePoint as_of = as_of_.value_or(TimePoint{});
  for (const size_t end = std::min(loaded_ + kLoadSlice, records_.size()); loaded_ < end; ++loaded_) {
    const PathRecord& path = records_[loaded_];
    if (path.sgid != port.gid || !path.dgid.guid || !path.dlid.is_unicast() || !path.reversible) {
      env_.stats.drops.add(ResolveDrop::sa_wrong_path);
      continue;
    }
    if (breaks_bound(path, kind_)) continue;
    learner_.learn({.dgid = path.dgid, .constraints = kind_}, {.said = {path, PathOrigin::sa_table, as_of}},
                   std::nullopt);
  }
  if (loaded_ < records_.size()) return load_timer_.start({});
  records_ = std::vector<PathRecord>{};
  news_.notify();
}

}  // namespace acmd
