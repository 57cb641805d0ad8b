#include "map/publisher/sa_reader.h"

#include <algorithm>

namespace acmd::publisher {
namespace {

// Work that can wait stops at this part of the share, so that a change always finds time left.
constexpr double kSparePart = 0.6;
constexpr size_t kMostInFlight = 12;
// Others' requests wait behind no more than this, unless one table takes longer.
constexpr Duration kMostWorkInFlight = 10ms;
// The SA client sends an ordinary request again if its answer is slow, and the SA would make the table again.
constexpr Duration kSlowTable = 100ms;

}  // namespace

Duration TimeBudget::left() const {
  return std::chrono::duration_cast<Duration>((scheduler_.now() - empty_at()) * share_);
}

void TimeBudget::spend(Duration cost) {
  empty_at_ = empty_at() + std::chrono::duration_cast<Duration>(cost / share_);
}

SaReader::SaReader(Scheduler& scheduler, SaClient& sa, double share)
    : sa_(sa),
      budget_(scheduler, share),
      spare_(scheduler, share * kSparePart),
      timer_(scheduler, [this] { send_more(); }) {}

void SaReader::ask(Queries queries, std::function<void(Result<>)> done) {
  batch_cost_ = batch_done_ = {};
  for (Query& query : queries) {
    batch_cost_ += query.expected.time();
    waiting_.push_back(std::move(query));
  }
  done_ = std::move(done);
  send_more();
}

void SaReader::cancel() {
  waiting_.clear();
  flying_.clear();
  timer_.stop();
}

double SaReader::progress() const {
  return to_seconds(batch_done_) / to_seconds(std::max(batch_cost_, Duration{1}));
}

void SaReader::spend(Duration cost) {
  budget_.spend(cost);
  spare_.spend(cost);
  spare_.limit_debt();  // Nothing waits for this one, so its debt could grow for ever.
  spent_ += cost;
}

void SaReader::send_more() {
  while (!waiting_.empty() && flying_.size() < kMostInFlight) {
    const Duration cost = waiting_.front().expected.time();
    Duration in_flight = cost;
    for (const Flight& flight : flying_) in_flight += flight.query.expected.time();
    if (!flying_.empty() && in_flight > kMostWorkInFlight) return;
    if (const Duration wait = budget_.wait(); wait > Duration{}) return timer_.start(wait);

    const auto flight = flying_.insert(flying_.end(), {std::move(waiting_.front()), {}});
    waiting_.pop_front();
    SaRequest& request = flight->query.request;
    // Every SA answers these two. Its silence on anything else need not mean that it is out.
    const bool basic =
        request.method == SaMethod::get &&
        (request.attribute == SaAttribute::class_port_info || request.attribute == SaAttribute::path_record);
    request.optional = cost >= kSlowTable || (!basic && !served_.contains(request.attribute));
    ++requests_;
    spend(cost);
    flight->ticket = sa_.send(request, [this, flight](const SaReply& reply) { on_reply(flight, reply); });
  }
}

void SaReader::on_reply(std::list<Flight>::iterator flight, const SaReply& reply) {
  const Query query = std::move(flight->query);
  flying_.erase(flight);
  lost_ = lost_ || reply.lost_try;
  Result<> taken;
  if (reply.message) {
    served_.insert(query.request.attribute);
    SaWork work = query.expected;
    if (query.request.method == SaMethod::get_table)
      work.records = reply.message->payload.size() / work.stride;
    spend(work.time() - query.expected.time());
    batch_done_ += query.expected.time();
    taken = query.take(*reply.message);
  } else if (query.request.optional && sa_.health() == SaHealth::answering) {
    taken = fail("the SA ignores requests for its tables; it may want the SA key (--sa-key-file)");
  } else {
    taken = fail("the SA does not answer");
  }
  if (!taken) {
    served_.clear();
    cancel();
  }
  if (waiting_.empty() && flying_.empty()) return std::exchange(done_, {})(std::move(taken));
  send_more();
}

}  // namespace acmd::publisher
