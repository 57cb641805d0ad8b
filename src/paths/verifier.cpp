#include "paths/verifier.h"

#include <utility>

namespace acmd {
namespace {

// Where a port is, the answer itself shows, so that needs no doubt of older paths. Nor does it speak against
// another GID at its LID: virtual functions share one.
bool only_moved(const PathRecord& held, const PathRecord& said) {
  return held.dgid.guid != said.dgid.guid ||
         (held.sl == said.sl && held.mtu == said.mtu && held.rate == said.rate);
}

}  // namespace

void Verifier::check_sources(const PathQuery& query, const PathResult& result) {
  const PathRecord& said = result.said.path;
  const TimePoint as_of = result.said.as_of;
  std::optional<Gid> contradicted;
  const auto check = [&](PathSource& source, const Candidate& held, bool same_key) {
    if (held.as_of > as_of || (held.assumes_no_qos && port_.features().last_with_qos())) return;
    const Finding finding{source, held, port_.trust().compare(held.path, result.path(), as_of),
                          port_.trust().judge(held, demand())};
    report(finding, query, result);
    if (contradicts(finding, query, said, same_key)) contradicted = held.path.dgid;
  };
  // Under an LMC, one path can be held twice: as the answer to a question by GID, and to one by LID.
  const PathQuery other_form{
      .dgid = said.dgid, .dlid = query.dlid ? Lid{} : said.dlid, .constraints = query.constraints};
  for (PathSource* const source : sources_.all) {
    const std::optional<Candidate> held = source->find(query);
    if (held) check(*source, *held, /*same_key=*/!query.dlid || local_.lmc == 0);
    const std::optional<Candidate> twice =
        result.ok() && (query.dlid || local_.lmc != 0) ? source->find(other_form) : std::nullopt;
    if (twice && (!held || held->use != twice->use) && twice->path.dlid == said.dlid &&
        twice->path.slid == said.slid)
      check(*source, *twice, /*same_key=*/false);
  }
  if (contradicted) port_.trust().note(observed::Change{Reason::contradicted, as_of, contradicted});
}

void Verifier::report(const Finding& finding, const PathQuery& query, const PathResult& result) {
  const auto& [source, held, difference, judgement] = finding;
  const TimePoint as_of = result.said.as_of;
  // A path that was known to be out of date says nothing of its source.
  if (difference != Difference::none && (is_hint(judgement.reason) || judgement.reason == Reason::gone))
    return;
  // QoS may have been switched on, and both be right.
  if (held.assumes_no_qos && (difference == Difference::sl || difference == Difference::attributes))
    return port_.features().doubt(as_of);
  if (!source.is_bulk() || (difference == Difference::none && dictates_attributes(query.constraints))) return;
  if (difference == Difference::sl) source.on_compared(held, as_of, difference);
  // What is not being served can wait for its verdict until hits have paid for that.
  if (difference != Difference::sl || judgement.action() != Action::ask || port_.savings().spend(kSlRepeats))
    compare(query, held.path, result, std::bind_front(&PathSource::on_compared, &source, held, as_of));
}

bool Verifier::contradicts(const Finding& finding, const PathQuery& query, const PathRecord& said,
                           bool same_key) const {
  const auto& [source, held, difference, judgement] = finding;
  // That the port has gone is noted as evidence, for this partition alone.
  if (difference == Difference::gone) return !speaks_of_port(query) && judgement.reason != Reason::gone;
  if (difference == Difference::moved) return !only_moved(held.path, said);
  if (difference != Difference::sl) return difference != Difference::none;
  // Another SL may be chance. But the old path is then not worth keeping, unless a whole source hangs on it
  // or the answer takes its place anyway.
  const bool kept = source.is_bulk() ? judgement.action() != Action::ask : same_key;
  return !kept && judgement.reason != Reason::contradicted;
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
