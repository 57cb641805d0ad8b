// A cluster whose every question is also put to a twin with no daemon, and judged: its answer, its wait and
// its cost. Daemons start, stop and get their questions and files through it.
#pragma once

#include <cstdio>
#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "tests/map/rig/served_rig.h"
#include "tests/sim/judged/answers.h"
#include "tests/sim/judged/costs.h"
#include "tests/sim/judged/waits.h"

namespace acmd::sim {

// What was judged.
struct Caseload {
  Caseload& operator+=(const Caseload& other);

  size_t answers = 0;
  size_t paths = 0;
  size_t from_map = 0;
  size_t stale = 0;
  // Requests that the SA has worked on.
  size_t requests = 0;
  size_t twins_requests = 0;
};

class Court {
 public:
  // Where a daemon hangs, or ends with requests of the kernel open, its guard ends them within this.
  static constexpr Duration kGuardDelay = 290ms;

  // No daemon runs yet, whatever the layout says. What happens is told to `trace`, unless that is null.
  Court(size_t hosts, Layout layout, std::FILE* trace = nullptr);

  Cluster& cluster() { return cluster_; }
  Host& host(size_t number) { return cluster_.host(number); }
  const History& history() const { return history_; }
  // Of a running daemon.
  Witness& witness(size_t number) { return *seat(number).witness; }

  // Whatever changes the truth goes in `action`, which must not let time pass.
  void change(const std::function<void()>& action);
  void pass(Duration duration) { cluster_.pass(duration); }

  // Daemons that start from now on use the map: they find it at the SM, or else are told where it is. Its
  // publisher must be killed before adjourn().
  void add_map(std::vector<PKey> pkeys, bool at_sm);
  void start_publisher() { served_ ? served_->start() : map_.value().start(); }
  void kill_publisher() { served_ ? served_->kill() : map_.value().kill(); }
  MapRig& map() { return served_ ? served_->map() : map_.value(); }
  // Null where the hosts are told.
  ServedRig* served_map() { return served_ ? &*served_ : nullptr; }

  void start(size_t number);
  void crash(size_t number);
  // Reads the host's files again too.
  void reload(size_t number);
  void flush(size_t number);
  // Its adapter goes, and another comes, whose link is down.
  void replace_device(size_t number);
  // Gives the host files that hold the present truth. They are read at the next start or reload.
  void write_files(size_t number, bool routes, bool hosts);
  // The daemon learns of each port event after this time.
  void delay_events(size_t number, Duration delay) { seat(number).event_delay = delay; }

  // All daemons at once, so that they can share the simulation's timers. Until they wake, only the fabric may
  // change, and only the kernel may ask.
  void hang();
  void wake();

  // As a client of the daemon's sockets.
  void ask(size_t number, const Question& question);
  // As a caller of the kernel's ib_sa_path_rec_get().
  void ask_kernel(size_t number, Gid destination, PKey pkey, const PathConstraints& constraints,
                  Duration timeout);
  // For the answer to a question that was put to the daemon in another way.
  void hear(size_t number, const Question& question, TimePoint asked, const Answer& answer);
  // The newest client that still waits goes away.
  void abandon();
  // Judges each host that, like its twin, expects no answer of the SA.
  void judge_costs();
  // Lets time pass until nothing is left to happen. Each question must have its answer by then.
  void adjourn();

  // The first one.
  const std::optional<Objection>& objection() const { return objection_; }
  size_t paths_given() const { return caseload_.paths; }
  Caseload caseload();

  template <class... Args>
  void tell(fmt::format_string<const Args&...> format, const Args&... args) {
    if (trace_ == nullptr || objection_) return;
    fmt::print(trace_, "{:12.6f} {}\n", to_seconds(history_.now().time_since_epoch() % 1000h),
               fmt::format(format, args...));
  }

 private:
  struct Seat {
    std::unique_ptr<Witness> witness;
    Duration event_delay{};
    const Moment* route_file = nullptr;
    const Moment* hosts_file = nullptr;
    Account account;
    TimePoint last_event;
    size_t open_twins = 0;
    std::vector<Trial*> waiting;  // For the daemon.
  };

  Seat& seat(size_t number) { return seats_.at(number - 1); }
  void watch_events(size_t number);
  void call_witness(size_t number);
  void overtake(size_t number);
  void note_event(size_t number);
  Trial& open_trial(size_t number, const Question& question, Duration timeout);
  void put_to_daemon(Trial& trial);
  void take_answer(Trial& trial, const Answer& answer);
  void guard(Trial& trial);
  void close(Trial& trial);
  void read_route_file(size_t number);
  void read_hosts_file(size_t number);
  void object(Objection objection);

  Cluster cluster_;
  History history_;
  std::optional<MapRig> map_;
  std::optional<ServedRig> served_;
  std::FILE* trace_;
  std::vector<Seat> seats_;
  std::deque<Trial> trials_;
  bool changing_ = false;
  std::optional<Objection> objection_;
  Caseload caseload_;
};

}  // namespace acmd::sim
