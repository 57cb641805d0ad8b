#include "arp/hint_feed.h"

#include "arp/hint_file.h"

namespace acmd::arp {
namespace {

constexpr Duration kFirstFetchSpread = 2s;
constexpr Duration kSecondFetchSpread = 5min;
// Each takes two system calls.
constexpr size_t kOffersPerTurn = 256;

}  // namespace

HintFeed::HintFeed(Scheduler& scheduler, Log& log, Filter& filter, PKey partition, Fetch fetch,
                   std::function<void()> on_hints)
    : scheduler_(scheduler),
      log_(log),
      filter_(filter),
      partition_(partition),
      fetch_(std::move(fetch)),
      on_hints_(std::move(on_hints)) {}

void HintFeed::start() {
  first_ = true;
  retry_.reset();
  ticket_.reset();
  offer_timer_.stop();
  fetch_timer_.start(scheduler_.jitter(kFirstFetchSpread));
}

void HintFeed::fetch() {
  ticket_ = fetch_([this](const Result<std::vector<uint8_t>>& file) { take(file); });
  if (!ticket_) fetch_timer_.start(retry_.next(scheduler_));
}

void HintFeed::take(const Result<std::vector<uint8_t>>& file) {
  auto records = file.and_then([this](Bytes bytes) { return read_hint_file(partition_, bytes); });
  if (!records) {
    // A publisher has none unless the daemon on its host steers.
    log_.verbose(Topic::fabric, "P_Key {}: no hints from the publisher: {}", partition_, records.error());
    return fetch_timer_.start(retry_.next(scheduler_));
  }
  records_ = std::move(*records);
  offered_ = 0;
  offer_timer_.start({});
}

void HintFeed::offer_some() {
  const size_t count = records_.size() / kHintRecordSize;
  for (const size_t end = std::min(count, offered_ + kOffersPerTurn); offered_ < end; ++offered_)
    filter_.offer(hint_at(records_, offered_));
  if (offered_ < count) return offer_timer_.start({});
  log_.info(Topic::fabric, "P_Key {}: took {} hints from the publisher", partition_, count);
  records_ = std::vector<uint8_t>{};
  retry_.reset();
  if (std::exchange(first_, false))
    fetch_timer_.start(2 * kPublisherInterval + scheduler_.jitter(kSecondFetchSpread));
  on_hints_();
}

}  // namespace acmd::arp
