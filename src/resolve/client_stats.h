// Who has asked, and how it went: for the operator's tools. Nothing here affects an answer.
#pragma once

#include <absl/container/node_hash_map.h>
#include <sys/types.h>

#include <array>
#include <deque>
#include <functional>
#include <string>

#include "base/scheduler.h"
#include "resolve/question.h"
#include "status/stats.h"

namespace acmd {

// What an open question needs next.
enum class Awaited : uint8_t { turn, address, sa_features, path, probe };
constexpr auto names(Awaited) {
  return std::to_array<std::string_view>({"turn", "address", "sa_features", "path", "probe"});
}

// The kernel and TCP clients have no process.
struct Origin {
  static Origin of(const Question& question) { return {question.asker, question.requester, question.pid}; }

  bool operator==(const Origin&) const = default;
  template <class Hash>
  friend Hash AbslHashValue(Hash hash, const Origin& origin) {
    return Hash::combine(std::move(hash), origin.asker, origin.requester, origin.pid);
  }

  Asker asker = Asker::tool;
  Requester requester;
  pid_t pid = 0;
};

struct PendingQuestion {
  Origin origin;
  Address destination;
  std::optional<PortId> port;
  Awaited awaited = Awaited::turn;
  Duration age{};
};

class ClientStats {
 public:
  static constexpr size_t kMaxClients = 1024;
  static constexpr size_t kMaxFailures = 256;

  struct Client {
    std::string program;
    uint64_t requests = 0;
    uint64_t failures = 0;
    TimePoint last_asked;
  };
  using Clients = absl::node_hash_map<Origin, Client>;

  struct Failed {
    Origin origin;
    std::string program;
    Address destination;
    Failure failure = Failure::none;  // None where the asker gave up.
    Awaited awaited = Awaited::turn;  // At that moment.
    uint64_t count = 1;               // In a row.
    TimePoint when;
  };

  explicit ClientStats(const Scheduler& scheduler) : scheduler_(scheduler) {}

  // It is called once for a process, while that is still there to be named.
  void set_namer(std::function<std::string(pid_t)> namer) { namer_ = std::move(namer); }

  void note_waiting(const Question& question) { client(Origin::of(question)); }
  void note_success(Origin origin, Outcome outcome) {
    outcomes_[static_cast<size_t>(origin.asker)].add(outcome);
    ++client(origin).requests;
  }
  void note_failure(const Question& question, Failure failure) { fail(question, failure, Awaited::turn); }
  void note_given_up(const Question& question, Awaited awaited) { fail(question, Failure::none, awaited); }

  const Counters<Outcome>& outcomes(Asker asker) const { return outcomes_[static_cast<size_t>(asker)]; }
  const Clients& clients() const { return clients_; }
  // Oldest first.
  const std::deque<Failed>& failures() const { return failures_; }

 private:
  Client& client(Origin origin) {
    if (latest_ == nullptr || latest_->first != origin) look_up(origin);
    latest_->second.last_asked = scheduler_.now();
    return latest_->second;
  }
  void look_up(Origin origin);
  void fail(const Question& question, Failure failure, Awaited awaited);

  const Scheduler& scheduler_;
  std::function<std::string(pid_t)> namer_;
  std::array<Counters<Outcome>, names(Asker{}).size()> outcomes_;
  Clients clients_;
  Clients::value_type* latest_ = nullptr;
  std::deque<Failed> failures_;
};

}  // namespace acmd
