#include "paths/verifier.h"

#include <utility>

namespace acmd {
namespace {

// Under an LMC, the path that was asked for by LID may be held as the answer to a question by GID.
std::optional<Candidate> held_by(const PathSource& source, const PathQuery& query, const PathResult& result) {
  std::optional<Candidate> held = source.find(query);
  if (held || !query.dlid || !result.ok()) return held;
  const PathRecord& said = result.said.path;
  held = source.find({.dgid = said.dgid, .constraints = query.constraints});
  return held && held->path.dlid == said.dlid && held->path.slid == said.slid ? held : std::nullopt;
}

// Where a port is, the answer itself shows, so that needs no doubt of older paths. Nor does it speak against
// another GID at its LID: virtual functions share one.
bool only_moved(const PathRecord& held, const PathRecord& said) {
  return held.dgid.guid != said.dgid.guid ||
         (held.sl == said.sl && held.mtu == said.mtu && held.rate == said.rate);
}

}  // namespace

void Verifier::check_sources(const PathQuery& query, const PathResult& result) {
  const TimePoint as_of = result.said.as_of;
  PathTrust& trust = port_.trust();
  const bool under_qos = port_.features().last_with_qos();
  std::optional<Gid> contradicted;
  for (PathSource* const source : sources_.all) {
    const std::optional<Candidate> held = held_by(*source, query, result);
    if (!held || held->as_of > as_of || (held->assumes_no_qos && under_qos)) continue;
    const Difference difference = trust.compare(held->path, result.path(), as_of);
    const Judgement judgement = trust.judge(*held, demand());
    const Reason reason = judgement.reason;
    const bool served = judgement.action() != Action::ask;
    const bool cached = source == &sources_.cache;  // The cache takes the new path anyway.
    if (difference == Difference::sl) {
      // That may be chance, but the old path is not worth keeping for an outage.
      if (!cached && !served && reason != Reason::contradicted) contradicted = held->path.dgid;
    } else if (difference == Difference::moved ? !only_moved(held->path, result.said.path)
                                               : difference != Difference::none) {
      contradicted = held->path.dgid;
    }
    // A path that was known to be out of date says nothing of its source.
    const bool outdated = reason == Reason::moved || reason == Reason::gone ||
                          reason == Reason::contradicted || reason == Reason::trap;
    if (outdated && difference != Difference::none) continue;
    if (held->assumes_no_qos && (difference == Difference::sl || difference == Difference::attributes)) {
      port_.features().doubt(as_of);  // QoS may have been switched on, and both be right.
      continue;
    }
    if (cached || (difference == Difference::none && dictates_attributes(query.constraints))) continue;
    if (difference == Difference::sl) {
      source->on_compared(*held, difference, as_of);
      // What is not being served can wait for its verdict until hits have paid for that.
      if (!served && !port_.savings().spend(kSlRepeats)) continue;
    }
    compare(query, held->path, result,
            [source, held = *held, as_of](Difference settled) { source->on_compared(held, settled, as_of); });
  }
  if (contradicted) trust.note(observed::Change{Reason::contradicted, as_of, contradicted});
}

void Verifier::compare(const PathQuery& query, const PathRecord& held, const PathResult& result,
                       Outcome done) {
  const Difference difference = port_.trust().compare(held, result.path(), env_.now());
  if (difference != Difference::sl) return done(difference);
  if (unsettled_.empty() && !port_.take_sl_check()) return;
  if (unsettled_.empty()) repeat(query, result.said.path.sl, kSlRepeats);
  if (unsettled_.size() < kMostUnsettled) unsettled_.push_back(std::move(done));
}

// One change may be a new policy that has come just then.
void Verifier::repeat(const PathQuery& query, uint8_t sl, unsigned times, bool changed) {
  repeat_ = queries_.ask_alone(query, {.background = true}, [=, this](const PathResult& result) {
    queries_.to_hook(query)(result);
    if (!result.ok()) return abandon();
    const uint8_t said = result.said.path.sl;
    if (said != sl) return changed ? settle(true) : repeat(query, said, kSlRepeats, true);
    times == 1 ? settle(false) : repeat(query, sl, times - 1, changed);
  });
}

void Verifier::settle(bool random) {
  port_.trust().note(observed::SlChoice{random, env_.now()});
  for (const Outcome& done : std::exchange(unsettled_, {}))
    done(random ? Difference::none : Difference::attributes);
}

void Verifier::abandon() {
  unsettled_.clear();
  repeat_.reset();
}

}  // namespace acmd
