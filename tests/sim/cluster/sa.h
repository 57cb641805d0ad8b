// The simulated subnet manager and its SA: one queue, served at a fixed rate.
#pragma once

#include <array>
#include <deque>
#include <functional>
#include <memory>
#include <set>
#include <vector>

#include "base/counters.h"
#include "ib/mad.h"
#include "ib/sa_records.h"
#include "tests/sim/cluster/bill.h"
#include "tests/sim/cluster/subnet.h"

namespace acmd::sim {

enum class Ask : uint8_t {
  path,
  table,
  pair_table,
  multipath,
  join,
  leave,
  features,
  subscribe,
  nodes,
  other
};
constexpr auto names(Ask) {
  return std::to_array<std::string_view>({"path", "table", "pair_table", "multipath", "join", "leave",
                                          "features", "subscribe", "nodes", "other"});
}

// What becomes of a request for all paths from a port.
enum class Tables : uint8_t { served, refused, ignored, cut_in_a_record, cut_between_records };

struct SaBehaviour {
  unsigned requests_per_second = 30'000;
  Duration record_cost = 3us;  // For each record of a table, on top of the request's own cost.
  size_t queue_limit = 4096;
  bool says_busy = false;  // To its overflow, which it otherwise drops.
  bool multipath = true;
  Tables tables = Tables::served;
  SaStatus path_status{};  // Where set, the answer to every single path query.
  SaStatus join_status{};
  Duration reply_delay{};
  Faults faults;
};

struct SaLoad {
  uint64_t total() const;
  uint64_t operator[](Ask ask) const { return asked[ask]; }

  Counters<Ask> asked;  // As they arrive, served or not.
  size_t peak_queue = 0;
  uint64_t overflow = 0;
  uint64_t too_late = 0;  // Served after the sender had stopped waiting.
  uint64_t reports = 0;
  uint64_t reports_acknowledged = 0;
  Duration busy_time{};
};

class Sa {
 public:
  Sa(Scheduler& scheduler, Subnet& subnet, SaBehaviour first_behaviour);

  Lid lid() const { return lid_; }
  std::unique_ptr<SaLink> open_link(Port& port, SaLink::Receiver receiver);
  // One try of a kernel's request.
  void send_for_kernel(Port& port, Side side, Lid sm_lid, std::vector<uint8_t> message,
                       std::function<void(Bytes reply)> receiver);
  const Bill& bill(const Port& port, Side side) { return bill_of(port, side); }

  // None of these raises an event.
  void fall_silent();
  // As fall_silent(), but its host lives on, whose kernel answers each Get and Set with status 0x000C.
  void die();
  void resume() { silent_ = dead_ = false; }
  bool out() const { return silent_; }
  // Forgets its queue, the groups and the subscriptions, and asks each port to register again. It calls
  // `meanwhile` first, which may move LIDs.
  void restart(const std::function<void()>& meanwhile = {});
  // As restart(), at another LID.
  void fail_over(const std::function<void()>& meanwhile = {});
  // Only the SM's LID changes.
  void move();

  // Sets the delay of replies. As a backlog does, a long one wears off no faster than time passes.
  void set_delay(Duration delay);
  // No reply leaves before this.
  TimePoint backlog_until() const { return backlog_until_; }

  // Replies are made as usual, but arrive only once they are released, whatever has happened since.
  void hold_replies() { holding_ = true; }
  void release_replies();
  // Whether requests or replies are lost, doubled, held or turned away.
  bool faulty() const {
    return behaviour.faults.any() || holding_ || behaviour.queue_limit < SaBehaviour{}.queue_limit;
  }
  size_t held_replies() const { return held_.size(); }

  void bring_up(Port& port);
  void take_down(Port& port);
  size_t subscriptions() const { return subscriptions_.size(); }
  size_t queued() const { return queues_.front().jobs.size(); }

  SaBehaviour behaviour;
  SaLoad load;  // Without the twins.
  // Sees each request as it arrives.
  std::function<void(const Port& from, Ask, const SaMessage&)> tap;

 private:
  class Link;

  // A request, or a Report that is still to be sent.
  struct Job {
    Port* port = nullptr;
    Lid port_lid;
    TimePoint deadline;
    std::vector<uint8_t> message;
    Side side = Side::host;
    std::function<void(Bytes reply)> kernel;  // Empty for a daemon's.
  };

  struct Queue {
    std::deque<Job> jobs;
    bool working = false;
    std::optional<Job> outgoing;  // The fruit of the work in hand.
  };

  struct Reply {
    SaStatus status{};
    std::vector<uint8_t> payload;
    size_t stride = 0;  // Of a table.
  };

  Queue& queue_of(Side side) { return queues_.at(static_cast<size_t>(side)); }
  Bill& bill_of(const Port& port, Side side);
  void note_loss(const Port& port, Side side);
  Fate carry(const Port& port, Side side, std::function<void()> arrival, Duration delay = {});
  void post(Job job, Lid to);
  void arrive(Job job);
  void enqueue(Job job);
  void serve_next(Side side);
  Duration work_on(Job job);
  void send(Job job);
  void deliver(const Job& job, Lid sender);
  void report(GidTrap trap, Gid gid);
  void tell_ports(PortEvent event);

  // In sa_answers.cpp.
  static Ask kind_of(const SaMessage& request);
  static std::vector<uint8_t> encode(const SaHeader& request, const Reply& reply);
  std::optional<Reply> answer(Port& from, const SaMessage& request);
  void log_errors(const SaMessage& request, std::vector<SaError>& log) const;
  Reply one_path(const PathQuery& query) const;
  std::optional<Reply> all_paths(const PathQuery& query) const;
  Reply multipath(const SaMessage& request) const;
  Reply join(const Port& from, Bytes record);
  Reply leave(const Port& from, Bytes record);
  Reply features() const;
  Reply subscribe(const Port& from, Bytes record);
  Reply nodes(const SaMessage& request) const;

  Scheduler& scheduler_;
  Subnet& subnet_;
  Lid lid_{1};
  bool silent_ = false;
  bool dead_ = false;
  bool holding_ = false;
  std::array<Queue, 2> queues_;  // By side.
  uint32_t outages_ = 0;         // Each ends the work in hand.
  TimePoint backlog_until_;
  std::array<std::deque<Bill>, 2> bills_;  // By side and port index.
  std::vector<std::function<void()>> held_;
  std::set<std::pair<size_t, GidTrap>> subscriptions_;  // By port index.
  uint16_t mlids_given_ = 0;
  uint64_t reports_made_ = 0;
};

}  // namespace acmd::sim
