#include "resolve/client_stats.h"

#include "trust/horizon.h"

namespace acmd {

void ClientStats::look_up(Origin origin) {
  if (const auto known = clients_.find(origin); known != clients_.end()) {
    latest_ = &*known;
    return;
  }
  if (clients_.size() == kMaxClients) fold_older_half(clients_, std::mem_fn(&Client::last_asked));
  latest_ = &*clients_.try_emplace(origin).first;
  if (namer_ && origin.pid != 0) latest_->second.program = namer_(origin.pid);
}

void ClientStats::fail(const Question& question, Failure failure, Awaited awaited) {
  const Origin origin = Origin::of(question);
  outcomes_[static_cast<size_t>(origin.asker)].add(Outcome::failure);
  Client& asker = client(origin);
  ++asker.requests;
  ++asker.failures;
  // These are by design, and would crowd out the faults.
  if (failure == Failure::declined || failure == Failure::not_cached) return;

  if (!failures_.empty()) {
    Failed& last = failures_.back();
    if (last.origin == origin && last.destination == question.destination && last.failure == failure &&
        last.awaited == awaited) {
      ++last.count;
      last.when = scheduler_.now();
      return;
    }
  }
  if (failures_.size() == kMaxFailures) failures_.pop_front();
  failures_.push_back({origin, asker.program, question.destination, failure, awaited, 1, scheduler_.now()});
}

}  // namespace acmd
