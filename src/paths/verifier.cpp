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
  // Under an LMC, one path can be held twice: as the answer to a question by GID, and to one by LID.
  const PathQuery other_form{
      .dgid = said.dgid, .dlid = query.dlid ? Lid{} : said.dlid, .constraints = query.constraints};
  std::optional<Gid> contradicted;
  for (PathSource* const source : sources_.all) {
    const std::optional<Candidate> held = source->find(query);
    if (held && contradicts(*source, *held, query, result, /*replaced=*/source == &sources_.cache))
      contradicted = held->path.dgid;
    const std::optional<Candidate> twice =
        result.ok() && (query.dlid || local_.lmc != 0) ? source->find(other_form) : std::nullopt;
    if (twice && (!held || held->use != twice->use) && twice->path.dlid == said.dlid &&
        twice->path.slid == said.slid && contradicts(*source, *twice, query, result, /*replaced=*/false))
      contradicted = said.dgid;
  }
  if (contradicted)
    port_.trust().note(observed::Change{Reason::contradicted, result.said.as_of, contradicted});
}

bool Verifier::contradicts(PathSource& source, const Candidate& held, const PathQuery& query,
                           const PathResult& result, bool replaced) {
  const TimePoint as_of = result.said.as_of;
  if (held.as_of > as_of || (held.assumes_no_qos && port_.features().last_with_qos())) return false;
  const Difference difference = port_.trust().compare(held.path, result.path(), as_of);
  const Judgement judgement = port_.trust().judge(held, demand());
  const Reason reason = judgement.reason;
  const bool served = judgement.action() != Action::ask;
  const bool cached = &source == &sources_.cache;
  // A path that was known to be out of date says nothing of its source.
  const bool outdated = difference != Difference::none && (is_hint(reason) || reason == Reason::gone);
  // QoS may have been switched on, and both be right.
  const bool by_qos =
      held.assumes_no_qos && (difference == Difference::sl || difference == Difference::attributes);
  if (!outdated && by_qos) port_.features().doubt(as_of);
  if (!outdated && !by_qos && !cached &&
      (difference != Difference::none || !dictates_attributes(query.constraints))) {
    if (difference == Difference::sl) source.on_compared(held, as_of, difference);
    // What is not being served can wait for its verdict until hits have paid for that.
    if (difference != Difference::sl || served || port_.savings().spend(kSlRepeats))
      compare(query, held.path, result, std::bind_front(&PathSource::on_compared, &source, held, as_of));
  }
  // That the port has gone is noted as evidence, for this partition alone.
  if (difference == Difference::gone) return !speaks_of_port(query);
  // Another SL may be chance. But the old path is then not worth keeping, unless a whole source hangs on it.
  if (difference == Difference::sl) return !replaced && (cached || !served) && reason != Reason::contradicted;
  return difference == Difference::moved ? !only_moved(held.path, result.said.path)
                                         : difference != Difference::none;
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
