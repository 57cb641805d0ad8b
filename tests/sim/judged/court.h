// A cluster whose every answer is judged. Daemons start, stop and get their questions and files through it.
#pragma once

#include <cstdio>
#include <list>
#include <memory>
#include <optional>
#include <vector>

#include "tests/map/rig/map_rig.h"
#include "tests/sim/judged/judge.h"

namespace acmd::sim {

class Court {
 public:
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

  // Daemons that start from now on use the map. Its publisher must be killed before adjourn().
  void add_map(std::vector<PKey> pkeys) { map_.emplace(cluster_, std::move(pkeys)); }
  MapRig& map() { return map_.value(); }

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

  void ask(size_t number, const Question& question);
  // For the answer to a question that was put to the daemon in another way.
  void hear(size_t number, const Question& question, TimePoint asked, const Answer& answer);
  // The newest client that still waits goes away.
  void abandon();
  // Lets time pass until nothing is left to happen. Each question must have its answer by then.
  void adjourn();

  // The first one.
  const std::optional<Objection>& objection() const { return objection_; }
  size_t paths_given() const { return paths_given_; }
  size_t paths_from_map() const { return paths_from_map_; }
  size_t answers_given() const { return answers_given_; }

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
  };

  struct Waiting {
    size_t number = 0;
    Question question;
    Ticket ticket;
  };

  Seat& seat(size_t number) { return seats_.at(number - 1); }
  void watch_events(size_t number);
  void read_route_file(size_t number);
  void read_hosts_file(size_t number);
  void object(Objection objection);

  Cluster cluster_;
  History history_;
  std::optional<MapRig> map_;
  std::FILE* trace_;
  std::vector<Seat> seats_;
  std::list<Waiting> waiting_;
  bool changing_ = false;
  std::optional<Objection> objection_;
  size_t paths_given_ = 0;
  size_t paths_from_map_ = 0;
  size_t answers_given_ = 0;
};

}  // namespace acmd::sim
