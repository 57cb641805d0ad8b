// Steering on one IPoIB interface. The filter sends the kernel's first solicitation for an address to the
// hinted port alone. This decides when it may, and asks the whole group where that port stays silent. Only
// the owner's reply ever fills the neighbour table, so a hint can be slow but never wrong.
#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <vector>

#include "arp/announcer.h"
#include "base/log.h"

namespace acmd::arp {

enum class SteeringState : uint8_t {
  down,
  waiting,  // For a peer to test itself on.
  testing,
  steering,
  observing,
  failed,  // No peer has replied to the test.
  costly,  // The path for each unicast would be one more request to the SA.
};
constexpr auto names(SteeringState) {
  return std::to_array<std::string_view>(
      {"down", "waiting", "testing", "steering", "observing", "failed", "costly"});
}

class Steerer {
 public:
  // It must cover a path look-up at each end.
  static constexpr Duration kPatience = 200ms;
  static constexpr int kTestTries = 5;
  // After so many in a row, it is more likely the fabric than the hints, and the test is run again.
  static constexpr int kMostUnanswered = 32;
  static constexpr size_t kMaxAwaited = 8192;

  // `costly` is asked before each test, and at most once in kPatience while solicitations are steered.
  Steerer(Scheduler& scheduler, Log& log, Filter& filter, std::function<bool()> costly);
  // What is still unanswered goes to the group at once.
  ~Steerer();

  // Takes the addresses of all the host's interfaces.
  void update(const IpoibLink& link, std::span<const InterfaceAddress> addresses, bool observe_only);
  // More hints have come than the filter has told of.
  void on_hint();

  SteeringState state() const { return state_; }
  Counters<ArpCount> counts() const;

 private:
  struct Awaited {
    Address source;
    Address target;
    TimePoint due;
  };

  void enter(SteeringState state);
  void set_mode();
  void begin_test(Duration delay);
  void test();
  bool send_test();
  std::optional<Address> test_source(const Address& target) const;
  void judge_test();
  void on_steered(const Address& source, const Address& target);
  void settle_due();
  void ask_group(const Awaited& awaited);

  Scheduler& scheduler_;
  Log& log_;
  Filter& filter_;
  std::function<bool()> costly_;
  IpoibLink link_;
  std::vector<InterfaceAddress> host_addresses_;
  bool observe_only_ = false;
  SteeringState state_ = SteeringState::down;
  std::optional<Address> overheard_;  // The last that the filter has told of.
  int failed_tries_ = 0;
  Backoff retry_{10s, 1h};
  std::deque<Awaited> awaited_;
  int unanswered_in_a_row_ = 0;
  TimePoint cost_checked_;
  uint64_t wrong_hints_ = 0;
  ArpAnnouncer announcer_{scheduler_, filter_, [this] { set_mode(); }};
  Timer test_timer_{scheduler_, [this] { test(); }};
  Timer judge_timer_{scheduler_, [this] { judge_test(); }};
  Timer settle_timer_{scheduler_, [this] { settle_due(); }};
  Timer room_timer_{scheduler_, [this] { filter_.make_room(); }};
};

}  // namespace acmd::arp
