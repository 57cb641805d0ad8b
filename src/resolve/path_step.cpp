// The part of a question that leads from a GID or LID to a path: it does what the port's trust says.
#include "paths/sources/local_paths.h"
#include "resolve/attempt.h"

namespace acmd {
namespace {

constexpr Duration kFreshAddress = 2s;
// For a host to speak for an address that leads nowhere.
constexpr Duration kWaitForNewOwner = 400ms;
// An answer that an event has overtaken is asked for again, but not for ever.
constexpr unsigned kMostResults = 4;
// So many at once make it worth finding out whether QoS is still on.
constexpr size_t kManyRequests = 8;
constexpr Duration kSlowAnswer = 50ms;
// OpenSM drops what has been in its queue for longer (max_msg_fifo_timeout).
constexpr Duration kSlowestSa = 10s;

class PathStep : private Pass {
 public:
  explicit PathStep(const Pass& pass) : Pass(pass) {}

  void run() {
    query_.constraints = question.constraints;
    if (question.force_sa || from_alias() || env.options.observe_only) return ask_uncached();
    drop_neutral(query_.constraints, env.options);
    const bool loopback = reaches_itself() && env.options.loopback_prot == LoopbackProtocol::local;
    if (env.options.route_prot == RouteProtocol::acm && !loopback && by_group()) return;
    by_sa(loopback);
  }

 private:
  bool from_alias() const {
    return question.source.type() == Address::Type::gid && question.source.gid() != port_.info().gid;
  }

  // Whether it is a loopback path that is sure to exist. Two limited members cannot talk.
  bool reaches_itself() const {
    const PortInfo& info = port_.info();
    return (!query_.dgid || query_.dgid == info.gid) && (!query_.dlid || info.has_lid(query_.dlid)) &&
           endpoint_.pkey().is_full();
  }

  const PathResult* awaited_path() const {
    const Progress::OfPath* const path = progress.path_for(&endpoint_, query_);
    if (path == nullptr || !path->result) return nullptr;
    // The SA may know this port's new LID before its event comes, but not better than a later reading.
    const Candidate& said = path->result->said;
    const bool moved =
        said.path.slid && !port_.info().has_lid(said.path.slid) && port_.info_as_of() > said.as_of;
    return moved ? nullptr : &*path->result;
  }

  // A probe goes beside it, not in its place.
  bool has_request() const {
    return progress.has_request() && progress.path_for(&endpoint_, query_) != nullptr;
  }

  Demand demand() const {
    return {.partition = endpoint_.pkey(),
            .at = env.now(),
            .present_since = question.lasting ? since_ : TimePoint::min(),
            // What held when the question began to wait holds for it.
            .no_qos = port_.features().verdict(env.path_lease(), since_)};
  }

  // The SA gets the whole question, and the answer is what it says.
  void ask_uncached() {
    drop_best(query_.constraints);
    query_.sgid = from_alias() ? question.source.gid() : port_.info().gid;
    query_.pkey = question.pkey ? question.pkey : endpoint_.pkey();
    answer.reason = Reason::uncached;
    if (hands_back({})) return fail({.failure = Failure::sa_silent});
    const PathResult* const result = awaited_path();
    need.features = hides_service() && demand().no_qos == Verdict::confirm && progress.features_of != &port_;
    if (result == nullptr) need.sa = Need::Sa::uncached;
    if (!need.any()) result->ok() ? give(result->said) : fail(*result);
  }

  // Returns whether the question is dealt with. Only a peer's own word gives a LID and a group. The SA may
  // have a path that meets constraints which the group's does not.
  bool by_group() {
    const AddressOrigin origin = answer.address_origin;
    if (chosen.for_path != chosen.for_address || query_.dlid || origin == AddressOrigin::given) return false;
    if (origin == AddressOrigin::local) {
      const MemberRecord* const group = endpoint_.names().channel().best_group();
      if (!reaches_itself() || group == nullptr) return false;
      const PathRecord own =
          group_path(port_.info(), endpoint_.pkey(), *group, query_.dgid, port_.info().lid);
      if (!fit_path(own, query_.constraints)) return false;
      serve_fitted({own, PathOrigin::group, env.now()});
      return true;
    }

    const std::optional<Candidate> path = paths_.sources.groups.find(query_);
    const Judgement judgement = path ? port_.trust().judge(*path, demand()) : Judgement{};
    if (!path || judgement.action() == Action::ask) {
      const bool is_peer = path || origin == AddressOrigin::peer_reply || origin == AddressOrigin::overheard;
      if (is_peer && answer.address_cached) wait_for_address();
      return need.address;
    }
    if (!fit_path(path->path, query_.constraints)) return false;
    if (judgement.action() == Action::probe) return wait_for_probe(path->path);
    if (judgement.renew_attributes) endpoint_.names().addresses().renew(question.destination, answer.source);
    if (judgement.renew_presence)
      port_.prober().probe(paths_.place_of(path->path), path->path.sl, question.requester);
    paths_.sources.groups.on_served(*path, question.requester);
    serve_fitted(*path);
    return true;
  }

  // Serves the best path that there is, or waits for what it lacks: a probe, the SA, or both.
  void by_sa(bool loopback) {
    const PathResult* const result = awaited_path();
    if (result != nullptr && !result->ok() && result->failure != Failure::sa_silent && take_failure(*result))
      return;
    const Choice choice = best_choice(loopback);
    const Action action = choice.judgement.action();
    answer.reason = choice.judgement.reason;
    if (action == Action::serve) return serve(choice);
    if (action == Action::probe && choice.source == &paths_.sources.map)
      paths_.sources.map.renew_presence(choice.candidate.value().path.dlid);
    const bool probes = action == Action::probe && wait_for_probe(choice.candidate.value().path);
    if (!hands_back(choice.candidate ? kLongestDetour : Duration{})) {
      if (probes && !has_request()) return;
      if (!sa_failed()) return ask(choice, loopback);
    }
    if (!need.probe)
      answer.failure = progress.results >= kMostResults ? Failure::sa_refused : Failure::sa_silent;
  }

  // Whether this question has waited for the SA in vain. That says nothing of one that has answered or been
  // replaced since. And one that has joined an older request still has the rest of its own time.
  bool sa_failed() const {
    const SaClient& sa = port_.sa();
    const bool silent = progress.failed_at && (sa.out() || sa.health_since() < progress.failed_at);
    return (silent && (sa.dead() || !port_.info().active() || env.now() >= since_ + sa.timeout())) ||
           progress.results >= kMostResults;
  }

  // The SA's answer to this question, or else the best of the sources.
  Choice best_choice(bool loopback) {
    const PathResult* const result = awaited_path();
    Choice choice = result != nullptr && result->ok() ? judge_awaited(*result) : Choice{};
    // The SA has just answered, and the features that were asked for beside the path are right behind.
    const bool just_answered = choice.candidate && !sa_failed() && !port_.sa().out();
    Demand demanded = demand();
    // A path that lacked only the SA's features does not lapse while they are on their way.
    if (progress.lacked_features) demanded.at = since_;
    if (!choice.candidate) choice = choose(demanded, loopback);
    if (!choice.candidate || choice.judgement.action() != Action::ask) return choice;

    // Running jobs outlive the SM.
    const Duration left = sa_failed() ? Duration{} : port_.outage().worth_waiting(since_);
    need.until_outage = just_answered || left > Duration::zero();
    if (left > Duration::zero()) wait_at_most(left);
    // The probe that a stale path needs goes beside the brief wait.
    if (const PathRecord& path = choice.candidate->path;
        need.until_outage && port_.sa().out() && !progress.asked_sa)
      port_.prober().probe(paths_.place_of(path), path.sl, question.requester);
    if (need.until_outage) return choice;
    port_.outage().on_silence();
    demanded.sa_unavailable = true;
    return choose(demanded, loopback);
  }

  // An SA that has been silent for so long is not merely slow, and the kernel's own time-out ends the wait
  // sooner than ours. The question may take `detour` first; until then this bounds its wait.
  bool hands_back(Duration detour) {
    const SaClient& sa = port_.sa();
    if (question.asker != Asker::kernel || !sa.out() || since_ - sa.health_since() < kSlowestSa) return false;
    const Duration left = since_ + detour - env.now();
    left > Duration::zero() ? wait_at_most(left) : need.probe.reset();
    return left <= Duration::zero();
  }

  // Of the sources, and with `loopback` a path that is made up here.
  Choice choose(const Demand& demanded, bool loopback) const {
    const Choice choice = paths_.sources.choose(query_, demanded, hides_service());
    // The SA alone knows a policy's SL, and the site's hop limit.
    const bool needs_grh = port_.info().grh_required;
    if (!loopback || !port_.features().last_without_qos() || (needs_grh && choice.candidate)) return choice;
    Candidate made{.path = loopback_path(port_.info(), endpoint_.pkey()),
                   .origin = PathOrigin::loopback,
                   .as_of = env.now(),
                   .expires = needs_grh ? TimePoint::min() : TimePoint::max(),
                   .assumes_no_qos = true};
    if (query_.dlid) made.path.dlid = query_.dlid;
    return {made, port_.trust().judge(made, demanded)};
  }

  bool assumes_no_qos(const PathResult& result) const {
    return hides_service() || result.given_for != QosFields::of(query_.constraints);
  }

  // Nothing where it has to be asked for again.
  Choice judge_awaited(const PathResult& result) const {
    Candidate said = result.said;
    said.assumes_no_qos = assumes_no_qos(result);
    if (port_.features().last_without_qos()) {
      said.path.service_id = 0;  // The SA echoes the first asker's.
      said.path.qos_class = 0;
    } else if (said.assumes_no_qos) {
      return {};
    }
    Demand demanded = demand();
    demanded.at = progress.path->since;
    demanded.answered = progress.path->came;
    const Judgement judgement = port_.trust().judge(said, demanded);
    const bool stands = judgement.action() != Action::ask || judgement.reason == Reason::qos_unconfirmed;
    return stands ? Choice{said, judgement} : Choice{};
  }

  // Returns whether the question is dealt with.
  bool take_failure(const PathResult& result) {
    const TimePoint answered = result.said.as_of >= since_ ? progress.path->came : TimePoint::min();
    if (result.conclusive() && !paths_.learner.stands(query_, result, answered)) return false;
    if (assumes_no_qos(result)) {
      if (!port_.features().last_without_qos()) return false;
      need.features = demand().no_qos == Verdict::confirm && progress.features_of != &port_;
      if (need.features) return true;
    }
    fail(result);
    return true;
  }

  // Returns whether that is all that the question should wait for.
  bool wait_for_probe(const PathRecord& path) {
    const Place place = paths_.place_of(path);
    answer.reason = Reason::probe_unanswered;
    if (progress.silent == place || !port_.prober().may_probe(place)) return false;
    need.probe = place;
    need.probe_sl = path.sl;
    if (!port_.trust().answers_probes(place)) return false;
    answer.reason = Reason::not_seen;
    return within_detour();
  }

  // Returns whether the question may still wait for something else than the SA, and bounds that wait.
  bool within_detour() {
    const Duration left =
        std::max(since_ + progress.detour, paths_.sources.map.turn() + kLongestDetour) - env.now();
    // Behind a slow request of its own, a probe costs the question nothing that the SA would not.
    if (left <= Duration::zero()) {
      return need.probe && (progress.results > 0 || progress.features_of == &port_) && !progress.silent &&
             port_.sa().stats().recent.typical() >= kSlowAnswer;
    }
    wait_at_most(left);
    return true;
  }

  void wait_at_most(Duration left) { need.at_most = std::min(need.at_most.value_or(left), left); }

  // No source may serve it. Unless something quicker will do, the question joins or starts a request.
  void ask(const Choice& choice, bool loopback) {
    if (choice.judgement.reason == Reason::qos_unconfirmed && wait_for_features(choice)) return;
    if (const std::optional<PathResult> failed = paths_.learner.recent_failure(query_)) {
      need = {.endpoint = need.endpoint, .query = query_};
      answer.path_cached = true;
      return fail(*failed);
    }
    need.news = true;
    if (choice.judgement.action() == Action::ask && wait_for_prefetch(choice.judgement.reason)) return;

    need.sa = Need::Sa::shared;
    if (const Duration left = since_ + port_.sa().timeout() - env.now();
        progress.failed_at && left > Duration::zero())
      wait_at_most(left);
    need.sharing = {std::max(question.lasting ? since_ : since_ - kPresenceLease + Duration{1},
                             port_.trust().last_change(query_.dgid, endpoint_.pkey())),
                    // It has waited for one answer in vain, and does not risk that again.
                    /*other_services=*/!progress.answered};
    need.joins = paths_.queries.shared_with(query_, need.sharing);
    ask_for_features_too(loopback);
  }

  // One answer on QoS confirms the paths of all services. Returns whether the question waits for that alone.
  bool wait_for_features(const Choice& choice) {
    // A mute port would need a request of its own after it, and so would a path that is refuted meanwhile:
    // hence the bound on the wait. Neither can befall the loopback path or the SA's answer, which have no
    // source.
    need.features =
        choice.source == nullptr ||
        (!has_request() && port_.trust().answers_probes(paths_.place_of(choice.candidate.value().path)) &&
         within_detour());
    return need.features;
  }

  // Returns whether the question waits for the map, a table or the route file's check, in place of the SA.
  bool wait_for_prefetch(Reason reason) {
    if (!progress.asked_sa) paths_.prefetch(query_, reason);
    // An SA that is out gets only a brief try, which must begin now.
    const bool brief = need.until_outage && port_.sa().out();
    // Nor is anything saved by giving up a request that has left.
    const bool sent = has_request() && paths_.queries.at_sa(query_);
    if (!brief && !sent && paths_.prefetch_pending(query_) && within_detour()) return true;
    const bool waited_in_vain = progress.path_since && !progress.asked_sa && progress.reason == reason;
    if (waited_in_vain && env.now() >= since_ + progress.detour) paths_.sources.map.count_late();
    return false;
  }

  // The SA's features go along where they let this question share an answer, now or next time.
  void ask_for_features_too(bool loopback) {
    const KnownFeatures& features = port_.features();
    const QosFields fields = QosFields::of(query_.constraints);
    if (!features.last()) {
      need.features = (fields || loopback) && !features.unanswered();
    } else if (!features.last_without_qos()) {
      if (fields || loopback) port_.renew_features(/*pressing=*/paths_.queries.size() >= kManyRequests);
    } else if (demand().no_qos == Verdict::confirm) {
      need.features = progress.lacked_features || hides_service() || need.joins.value_or(fields) != fields;
      // Where the SA is slow, the next question should not have to wait for them.
      const Duration left = progress.asked_sa.value_or(env.now()) + kSlowAnswer - env.now();
      if (fields && !need.features)
        left > Duration::zero() ? wait_at_most(left) : port_.renew_features(/*pressing=*/true);
    }
  }

  void fail(const PathResult& result) {
    if (result.failure == Failure::no_path && address_may_have_moved() && wait_for_new_owner()) return;
    answer.failure = result.failure;
    answer.sa_status = result.sa_status;
    answer.conclusive = result.failure == Failure::no_path && result.said.as_of >= since_ - kLongestDetour &&
                        (!assumes_no_qos(result) || demand().no_qos != Verdict::confirm);
  }

  // The SA knows no path to its port. Where that means that the port has left, the address may be another's
  // by now. One that was only just learnt is not asked for again, or a client in a loop would flood the
  // peers.
  bool address_may_have_moved() const {
    const AddressOrigin origin = answer.address_origin;
    const bool remembered = answer.address_cached && answer.address_age >= kFreshAddress &&
                            origin != AddressOrigin::given && origin != AddressOrigin::local &&
                            origin != AddressOrigin::hosts_file;
    return remembered && is_lenient(query_.constraints) && chosen.for_path == chosen.for_address;
  }

  // Returns whether the question has to wait.
  bool wait_for_new_owner() {
    const auto since = endpoint_.names().addresses().asking_since(question.destination);
    const Duration left = since.value_or(env.now()) + kWaitForNewOwner - env.now();
    if (left <= Duration::zero()) return false;
    need.at_most = left;
    wait_for_address();
    return true;
  }

  // Also counts what that has saved, and renews what is due.
  void serve(const Choice& choice) {
    const Candidate& candidate = choice.candidate.value();
    answer.stale = answer.stale || choice.judgement.reason == Reason::sa_unavailable;
    if (progress.path_since && choice.judgement.reason == Reason::fresh) answer.reason = progress.reason;
    if (!progress.cost_a_request) port_.savings().add();
    const bool under_qos = QosFields::of(query_.constraints) && !port_.features().last_without_qos();
    if (choice.judgement.renew_qos || (under_qos && candidate.origin != PathOrigin::fabric_map))
      port_.renew_features();
    if (candidate.origin == PathOrigin::loopback) return serve_fitted(candidate);
    // The SA's answer to this very question has no source.
    if (choice.source != nullptr) {
      paths_.on_served(query_, choice, question.requester);
      answer.path_cached = awaited_path() == nullptr || !awaited_path()->ok();
      answer.path_age = env.now() - candidate.as_of;
    }
    give(candidate);
  }

  // For a path that is not the SA's, and so may be lowered to meet the constraints.
  void serve_fitted(Candidate made) {
    if (query_.slid) made.path.slid = query_.slid;
    answer.path_cached = answer.address_cached;
    answer.path_age = env.now() - made.as_of;
    answer.path_origin = made.origin;
    const std::optional<PathRecord> fitted = fit_path(made.path, query_.constraints);
    if (fitted) return give({*fitted, made.origin});
    answer.failure = Failure::constraints_unmet;
  }

  void give(const Candidate& candidate) {
    answer.path = candidate.path;
    answer.path_origin = candidate.origin;
    add_grh_if_required(answer.path, port_.info());
    // The SA echoes the P_Key, with the membership bit as it was asked.
    if (!question.force_sa) answer.path.pkey = question.pkey ? question.pkey : endpoint_.pkey();
  }

  Endpoint& endpoint_ = *chosen.for_path;
  Port& port_ = endpoint_.port();
  EndpointPaths& paths_ = endpoint_.paths();
  PathQuery& query_ = need.query;
  const TimePoint since_ = progress.path_since.value_or(env.now());
};

}  // namespace

void find_path(const Pass& pass) { PathStep{pass}.run(); }

}  // namespace acmd
