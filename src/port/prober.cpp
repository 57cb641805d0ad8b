#include "port/prober.h"

#include <utility>

namespace acmd {

Prober::Probe::Probe(Prober& prober, const Place& place, uint8_t path_sl, Requester requester)
    : sl(path_sl),
      turn(std::in_place, prober.limiter_, requester, [this] { timer.start({}); }),
      timer(prober.scheduler_, [this, &prober, place] { prober.advance(place, *this); }) {}

Prober::Prober(Scheduler& scheduler, const PortInfo& port, PathTrust& trust)
    : scheduler_(scheduler),
      port_(port),
      trust_(trust),
      limiter_(scheduler, FairLimiter::Limits{kAtOnce}),
      probes_(scheduler, [this](const Place& place, const Probe& probe) {
        if (probe.stage == Probe::Stage::queued) finish(place, false);
      }) {}

bool Prober::may_probe(const Place& place) const {
  // A router would not pass a probe on, and a group is no port.
  if (!link_ || !place.lid.is_unicast() || place.gid.prefix != port_.gid.prefix) return false;
  // Another port at that LID logs each probe that it cannot answer (agent_send_response() in core/agent.c).
  const Probe* const open = probes_.find(place);
  return open != nullptr ? open->stage != Probe::Stage::silent : scheduler_.now() >= not_before_;
}

void Prober::probe(const Place& place, uint8_t sl, Requester requester) {
  if (may_probe(place)) start(place, sl, requester);
}

void Prober::start(const Place& place, uint8_t sl, Requester requester) {
  if (probes_.find(place) != nullptr) return;
  probes_.start(place, *this, place, sl, requester);
  // No probe may be able to leave this port. On an mlx4 virtual function, the hypervisor also logs each.
  if (counts_[ProbeResult::answered] == 0 && trust_.fabric_is_mute())
    not_before_ = scheduler_.now() + mute_backoff_.next(scheduler_);
}

Ticket Prober::ask(const Place& place, uint8_t sl, Requester requester,
                   std::function<void(const bool&)> done) {
  start(place, sl, requester);
  return probes_.await(place, std::move(done));
}

void Prober::advance(const Place& place, Probe& probe) {
  using enum Probe::Stage;
  switch (probe.stage) {
    case queued:
      probe.stage = first_try;
      probe.sent = scheduler_.now();
      probe.transaction = next_transaction_ += 2;
      by_transaction_[probe.transaction] = place;
      probe.timer.start(kWait / 2);
      return send(place, probe.sl, probe.transaction);
    case first_try:
      probe.stage = second_try;
      probe.timer.start(kWait / 2);
      return send(place, probe.sl, probe.transaction + 1);
    case second_try:
      probe.stage = silent;
      probe.turn.reset();
      probe.timer.start(kPresenceLease - kWait);
      counts_.add(ProbeResult::silent);
      trust_.note(observed::Probe{place, probe.sent, /*answered=*/false});
      return probes_.notify(place, false);
    case silent: return finish(place, false);
  }
}

void Prober::send(const Place& place, uint8_t sl, uint32_t transaction) {
  if (const auto index = port_.pkey_index(place.partition); index && link_ && port_.active())
    link_->send({transaction, place.gid, place.lid, sl, *index}, kPresenceLease);
}

void Prober::receive(uint32_t transaction, Lid sender) {
  const auto found = by_transaction_.find(transaction & ~1U);
  if (found == by_transaction_.end() || sender.base(port_.lmc) != found->second.lid.base(port_.lmc)) return;
  const Probe& probe = *probes_.find(found->second);
  if (probe.stage != Probe::Stage::silent) counts_.add(ProbeResult::answered);
  not_before_ = {};
  trust_.note(observed::Probe{found->second, probe.sent, /*answered=*/true});
  finish(found->second, true);
}

void Prober::finish(Place place, bool answered) {
  if (const Probe& probe = *probes_.find(place); probe.stage != Probe::Stage::queued)
    by_transaction_.erase(probe.transaction);
  probes_.finish(place, answered);
}

}  // namespace acmd
