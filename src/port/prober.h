// Asks destinations whether they are there, and tells the port's trust what comes of it.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <functional>
#include <memory>
#include <optional>

#include "base/fair_limiter.h"
#include "base/shared_lookups.h"
#include "interfaces/probe_link.h"
#include "status/stats.h"
#include "trust/path_trust.h"

namespace acmd {

class Prober {
 public:
  // A kernel answers in about 0.1 ms. A probe is repeated once, halfway through this.
  static constexpr Duration kWait = 100ms;
  // The replies share queue pair 1's receive queue, of 512 entries, with the connection manager.
  static constexpr size_t kAtOnce = 128;

  Prober(Scheduler& scheduler, const PortInfo& port, PathTrust& trust);

  // Null where there is none.
  void set_link(std::unique_ptr<ProbeLink> link) { link_ = std::move(link); }
  // Feed it what the link receives.
  void receive(uint32_t transaction, Lid sender);

  bool may_probe(const Place& place) const;
  // Sends one where it may, unless one is under way.
  void probe(const Place& place, uint8_t sl, Requester requester);
  // Sends one that may_probe() has allowed, even if others have gone since, and says whether it was answered.
  Ticket ask(const Place& place, uint8_t sl, Requester requester, std::function<void(const bool&)> done);

  const Counters<ProbeResult>& counts() const { return counts_; }

 private:
  struct Probe {
    // It stays for a second after its silence, so that a late reply counts.
    enum class Stage : uint8_t { queued, first_try, second_try, silent };

    Probe(Prober& prober, const Place& place, uint8_t path_sl, Requester requester);

    Stage stage = Stage::queued;
    uint8_t sl;
    uint32_t transaction = 0;  // Even. The second try has the next.
    TimePoint sent;
    std::optional<FairLimiter::Turn> turn;
    Timer timer;
  };

  void start(const Place& place, uint8_t sl, Requester requester);
  void advance(const Place& place, Probe& probe);
  void send(const Place& place, uint8_t sl, uint32_t transaction);
  void finish(Place place, bool answered);

  Scheduler& scheduler_;
  const PortInfo& port_;
  PathTrust& trust_;
  std::unique_ptr<ProbeLink> link_;
  FairLimiter limiter_;
  SharedLookups<Place, Probe, bool> probes_;
  absl::flat_hash_map<uint32_t, Place> by_transaction_;
  uint32_t next_transaction_ = 0;
  Backoff mute_backoff_{2s, 5min};
  TimePoint not_before_;
  Counters<ProbeResult> counts_;
};

}  // namespace acmd
