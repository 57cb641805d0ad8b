// Sends the publisher's requests to the SA, within its share of the SA's time.
#pragma once

#include <deque>
#include <functional>
#include <list>
#include <set>
#include <vector>

#include "base/result.h"
#include "sa/client.h"

namespace acmd::publisher {

// What a request costs the SA. It is reckoned from sizes, since the wait for an answer is mostly the time
// that others' requests take.
struct SaWork {
  static constexpr Duration kRequest = 33us;
  static constexpr Duration kRecord = 2us;
  static constexpr Duration kSegment = 6us;  // The kernel sends a table in RMPP segments of 200 bytes.
  static constexpr size_t kSegmentSize = 200;
  static constexpr Duration kSearch{100};

  Duration time() const {
    const auto count = [](size_t number) { return static_cast<int64_t>(number); };
    return kRequest + kRecord * count(records) + kSegment * count(records * stride / kSegmentSize) +
           kSearch * count(searched);
  }

  size_t records = 0;
  size_t stride = 0;
  size_t searched = 0;  // Ports or nodes that the SA goes through to find them.
};

struct Query {
  SaRequest request;
  SaWork expected;
  std::function<Result<>(const SaMessage&)> take;
};
using Queries = std::vector<Query>;

// The SA's time that may be spent, which grows at a fixed rate and can be overdrawn.
class TimeBudget {
 public:
  // What builds up in this time can be spent at once.
  static constexpr Duration kBurst = 5s;

  TimeBudget(const Scheduler& scheduler, double share) : scheduler_(scheduler), share_(share) {}

  Duration left() const;
  // Until something is left.
  Duration wait() const { return std::max(empty_at() - scheduler_.now(), Duration{}); }
  void spend(Duration cost);
  void limit_debt() { empty_at_ = std::min(empty_at_, scheduler_.now() + kBurst); }

 private:
  TimePoint empty_at() const { return std::max(empty_at_, scheduler_.now() - kBurst); }

  const Scheduler& scheduler_;
  double share_;
  TimePoint empty_at_;
};

class SaReader {
 public:
  SaReader(Scheduler& scheduler, SaClient& sa, double share);

  // Calls `done` once all are answered and taken, or at the first failure. There must be at least one.
  void ask(Queries queries, std::function<void(Result<>)> done);
  void cancel();

  // What may go to work that can wait.
  Duration spare() const { return spare_.left(); }
  // Whether a request had to be sent again since the last call.
  bool take_loss() { return std::exchange(lost_, false); }
  Duration spent() const { return spent_; }
  uint64_t requests() const { return requests_; }
  // The share of the present batch that is done.
  double progress() const;

 private:
  struct Flight {
    Query query;
    Ticket ticket;
  };

  void send_more();
  void on_reply(std::list<Flight>::iterator flight, const SaReply& reply);
  void spend(Duration cost);

  SaClient& sa_;
  TimeBudget budget_;
  TimeBudget spare_;
  Timer timer_;
  std::deque<Query> waiting_;
  std::list<Flight> flying_;
  std::function<void(Result<>)> done_;
  std::set<SaAttribute> served_;  // The SA has answered such a request since the last failure.
  Duration batch_cost_{};
  Duration batch_done_{};
  bool lost_ = false;
  Duration spent_{};
  uint64_t requests_ = 0;
};

}  // namespace acmd::publisher
