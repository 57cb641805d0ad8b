#include "trust/path_trust.h"

namespace acmd {

PathTrust::Evidence& PathTrust::evidence_for(const Place& place) {
  // Without its evidence a destination is only probed again, so this needs no horizon.
  auto& ports = evidence_[place.partition.full().value];
  if (ports.size() >= kLimit) fold_older_half(ports, std::mem_fn(&Evidence::at));
  return ports[place.gid.guid];
}

PathTrust::Evidence PathTrust::evidence_of(Gid gid, PKey partition) const {
  const auto ports = evidence_.find(partition.full().value);
  if (ports == evidence_.end()) return {};
  const auto found = ports->second.find(gid.guid);
  return found == ports->second.end() ? Evidence{} : found->second;
}

PathTrust::Doubt PathTrust::doubt_of(Gid gid) const {
  const auto found = doubts_.empty() ? doubts_.end() : doubts_.find(gid);
  return found != doubts_.end() && found->second.horizon > forgotten_ ? found->second
                                                                      : Doubt{forgotten_, Reason::forgotten};
}

// With no daemon, the answer to a request from after the question would stand. So it does against the hints
// that came while it was on its way, or a busy fabric would have it asked for time after time.
PathTrust::Doubt PathTrust::unless_crossed(const Doubt& doubt, TimePoint answered) {
  return is_hint(doubt.reason) && !doubt.horizon.hides(answered) ? Doubt{} : doubt;
}

void PathTrust::note(const observed::Presence& seen) {
  Evidence& evidence = evidence_for(seen.place);
  const Lid lid = seen.place.lid.base(port_.lmc);
  const bool agrees = lid == evidence.lid;
  const TimePoint last_word = evidence.last_word();
  if (agrees && seen.hearsay) return evidence.hear(seen.at);
  if (seen.at < (agrees ? evidence.at : last_word) && !(agrees && evidence.hearsay)) {
    // It has been away, although it is back by now.
    if (!agrees && !lid) note(observed::Change{Reason::contradicted, seen.at, seen.place.gid});
    return;
  }
  // A port that is back at an earlier LID does not clear the paths from before it left. They are still good
  // for an outage where only a peer's message has said that it did.
  if (!agrees && evidence.at != TimePoint::min())
    note(observed::Change{evidence.hearsay ? Reason::moved : Reason::contradicted, evidence.at,
                          seen.place.gid});
  evidence = {seen.at, lid, evidence.mute, seen.hearsay};
  evidence.hear(last_word);
  if (seen.hearsay || !unanswered_.find(seen.place, seen.at)) return;
  unanswered_.erase(seen.place);
  take_for_mute(evidence);
}

void PathTrust::note(const observed::Probe& probe) {
  Evidence& evidence = evidence_for(probe.place);
  if (probe.answered) {
    mute_in_a_row_ = 0;
    evidence.mute = false;
    unanswered_.erase(probe.place);
    return note(observed::Presence{probe.place, probe.at});
  }
  // Silence alone proves nothing. The port is mute once other evidence shows that it was there.
  if (evidence.lid == probe.place.lid.base(port_.lmc) && evidence.at >= probe.at && !evidence.hearsay)
    return take_for_mute(evidence);
  unanswered_.add(probe.place, true, probe.at);
}

void PathTrust::take_for_mute(Evidence& evidence) {
  ++ignored_probes_;
  if (!std::exchange(evidence.mute, true)) ++mute_in_a_row_;
}

void PathTrust::note(const observed::Change& change) {
  if (doubts_.size() >= kLimit)
    forgotten_.move_to(fold_older_half(doubts_, [](const Doubt& each) { return each.horizon.at(); }).at());
  Doubt& doubt = change.gid ? doubts_[*change.gid] : all_;
  if (!doubt.horizon.hides(change.at)) doubt = {Horizon{change.at}, change.reason, doubt.refuted};
  if (change.reason == Reason::contradicted || change.reason == Reason::flushed)
    doubt.refuted.move_to(change.at);
  if (change.reason == Reason::new_sm) sl_choice_.reset();
}

Difference PathTrust::compare(const PathRecord& held, const std::optional<PathRecord>& said,
                              TimePoint at) const {
  if (!said) return Difference::gone;
  if (held.dgid.guid != said->dgid.guid || held.dlid != said->dlid) return Difference::moved;
  // Not every source knows the lifetime.
  if (held.mtu.value != said->mtu.value || held.rate.value != said->rate.value) return Difference::attributes;
  if (held.sl == said->sl) return Difference::none;
  // For each query, dfsssp picks one of the SLs that are free of deadlocks (get_dfsssp_sl() in OpenSM).
  if (!sl_choice_ || at - sl_choice_->at >= kSlChoiceLease) return Difference::sl;
  return sl_choice_->random ? Difference::none : Difference::attributes;
}

// An SL from before anything was known of QoS may be a policy's for one service, so no other gets it. Those
// of a table, the map and the route file were never given for any one.
bool PathTrust::is_of_other_qos(const Candidate& candidate) const {
  const bool shares_sl =
      candidate.assumes_no_qos && candidate.path.sl != 0 && candidate.origin == PathOrigin::sa_query;
  return (shares_sl ? std::max(qos_known_, qos_changed_) : qos_changed_).hides(candidate.as_of);
}

// Why its attributes are not trusted.
std::optional<Reason> PathTrust::reason_to_ask(const Candidate& candidate, const Demand& demand,
                                               const Doubt& doubt, const Evidence& evidence) const {
  // A peer's message may be older than the answer that it has crossed. A probe settles that for its question.
  const bool crossed = (evidence.hearsay || evidence.at <= candidate.as_of) && candidate.as_of >= demand.at;
  if (!crossed && evidence.last_word() > candidate.as_of &&
      evidence.lid != candidate.path.dlid.base(port_.lmc))
    return evidence.lid ? Reason::moved : Reason::gone;
  if (doubt.horizon.hides(candidate.as_of)) return doubt.reason;
  if (candidate.vouched == TimePoint::min()) return Reason::unchecked;
  if (all_.horizon.hides(candidate.vouched)) return all_.reason;
  if (is_of_other_qos(candidate)) return Reason::qos_changed;
  if (demand.at - candidate.vouched >= lease_.end || demand.at >= candidate.expires)
    return Reason::lease_ended;
  return std::nullopt;
}

Judgement PathTrust::judge(const Candidate& candidate, const Demand& demand) const {
  const PathRecord& path = candidate.path;
  const Evidence evidence = evidence_of(path.dgid, demand.partition);
  const TimePoint answered =
      candidate.as_of >= demand.at ? std::max(candidate.as_of, demand.answered) : TimePoint::min();
  const Doubt doubt = unless_crossed(doubt_of(path.dgid), answered);
  const std::optional<Reason> distrust = reason_to_ask(candidate, demand, doubt, evidence);
  const bool refuted = doubt.refuted.hides(candidate.as_of) || is_of_other_qos(candidate) ||
                       (distrust != Reason::unchecked && all_.refuted.hides(candidate.vouched));
  if (distrust && (refuted || !demand.sa_unavailable)) return {*distrust};

  // The source's word on the port counts, unless newer evidence speaks against it. A port that has been
  // through a change since it was seen may be anywhere.
  const bool agrees = evidence.lid == path.dlid.base(port_.lmc);
  TimePoint seen = agrees || candidate.shown > evidence.last_word() ? candidate.shown : TimePoint::min();
  if (agrees && !evidence.hearsay) seen = std::max(seen, evidence.at);
  if (std::max(all_.horizon, doubt.horizon).hides(seen) || seen < demand.present_since)
    seen = TimePoint::min();
  if (path.dgid == port_.gid) seen = demand.at;
  if (seen <= demand.at - kPresenceLease) return {Reason::not_seen};

  const Verdict no_qos = candidate.assumes_no_qos ? demand.no_qos : Verdict::serve;
  if (no_qos == Verdict::confirm && !demand.sa_unavailable) return {Reason::qos_unconfirmed};
  const bool stale = distrust || no_qos == Verdict::confirm;
  return {.reason = stale ? Reason::sa_unavailable : Reason::fresh,
          .renew_attributes = !stale && (demand.at - candidate.vouched >= lease_.renew_at ||
                                         demand.at >= candidate.renew_from),
          .renew_presence = demand.at - seen >= kPresenceLease / 2,
          .renew_qos = no_qos == Verdict::renew};
}

bool PathTrust::judge(const Denial& denial) const {
  const Evidence evidence = evidence_of(denial.gid, denial.partition);
  const TimePoint answered = std::max(denial.as_of, denial.answered);
  if (evidence.lid && evidence.at > (evidence.hearsay ? answered : denial.as_of)) return false;
  const Doubt doubt =
      unless_crossed(denial.gid ? doubt_of(denial.gid) : Doubt{arrival_, Reason::trap}, answered);
  // The SA may have said the same again since.
  const TimePoint as_of = denial.gid && !evidence.lid ? std::max(denial.as_of, evidence.at) : denial.as_of;
  return !std::max(all_.horizon, doubt.horizon).hides(as_of);
}

TimePoint PathTrust::last_change(Gid gid, PKey partition) const {
  const Evidence evidence = evidence_of(gid, partition);
  return std::max(
      {all_.horizon.at(), doubt_of(gid).horizon.at(), evidence.hearsay ? evidence.at : TimePoint::min()});
}

bool PathTrust::answers_probes(const Place& place) const {
  return !fabric_is_mute() && !evidence_of(place.gid, place.partition).mute;
}

}  // namespace acmd
