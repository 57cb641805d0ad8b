#include "tests/sim/judged/answers.h"

namespace acmd::sim {
namespace {

// A question may share a request that was sent so long before it, and take "no path" for an answer.
constexpr Duration kNoPathAge = 250ms;
constexpr Duration kMapLease = 10s;
// The SA counts as out once it has owed an answer for this long.
constexpr Duration kOutAfter = 800ms;
// A port that is down is down for the daemon until it has read the next event.
constexpr Duration kEventAge = 100ms;

bool sa_troubled(const Moment& moment) { return moment.sa_troubled(); }

// The start of the shorter lease, where there is any.
TimePoint leased_since(TimePoint asked, std::optional<Duration> one, std::optional<Duration> other) {
  return std::max(one ? asked - *one : TimePoint{}, other ? asked - *other : TimePoint{});
}

bool same_terms(const PathRecord& one, const PathRecord& other) {
  return one.pkey.same_partition(other.pkey) && one.sl == other.sl && one.mtu == other.mtu &&
         one.rate == other.rate && one.lifetime == other.lifetime && one.reversible == other.reversible;
}

class Hearing {
 public:
  Hearing(const History& history, Witness& witness, const ResolveOptions& options, const Question& question,
          TimePoint asked, const Answer& answer)
      : history_(history),
        witness_(witness),
        evidence_(witness.evidence),
        options_(options),
        question_(question),
        answer_(answer),
        path_(answer.path),
        asked_(asked),
        lease_began_(leased_since(asked, options.route_refresh, options.addr_timeout)),
        path_since_(std::max({leased_since(asked, options.route_refresh, options.route_timeout),
                              from_map() ? asked - kMapLease : TimePoint{}, witness.path_horizon()})),
        pkey_(question.pkey ? question.pkey : kDefaultPKey) {}

  // The kind of fault, or nothing.
  std::string_view fault() {
    if (answer_.failure == Failure::no_path && !address_fair()) return "no path, to an old address";
    if (!answer_.ok()) return has_cause() ? "" : "failure without a cause";
    if (answer_.stale && !left_waiting()) return "stale, though the SA answers";
    if (!address_fair()) return "old address";
    if (question_.gid_only) return {};
    if (!source_fair()) return "old source";
    if (witness_.port().grh_required && path_.hop_limit == 0) return "no GRH";
    if (!place_fair())
      return question_.lasting ? "IPoIB keeps an old LID" : "old LID, or a port that has gone";
    if (!terms_fair()) return "old SL, MTU, rate or partition";
    return {};
  }

 private:
  const Node& asker(const Moment& moment) const { return moment.node(witness_.number()); }
  bool from_file() const { return answer_.path_origin == PathOrigin::route_file; }
  bool from_map() const { return answer_.path_origin == PathOrigin::fabric_map; }
  // What was true at some moment since the question is as good as what the twin gets.
  TimePoint known_since(TimePoint newest_evidence) const { return std::min(asked_, newest_evidence); }

  bool hung() const {
    return history_.ever(asked_, [&](const Moment& moment) { return !asker(moment).daemon; });
  }
  bool left_waiting() const {
    const bool waited = history_.now() - asked_ >= kOutAfter || witness_.left_waiting(kOutAfter);
    return waited && (lately(kEvidenceAge, sa_troubled) || port_was_unusable() || hung());
  }

  bool overheard_since(TimePoint since, const auto& says, const auto& holds) const {
    const auto& all = witness_.overheard();
    return std::any_of(std::ranges::lower_bound(all, since, {}, &Overheard::arrived), all.end(),
                       [&](const Overheard& word) {
                         return word.sender.gid == path_.dgid && says(word) && holds(history_.at(word.sent));
                       });
  }

  // Whether a file says so, and the evidence as of `newest` does not speak against it.
  bool file_says(TimePoint newest, const auto& holds, const auto& trusted) const {
    return std::ranges::any_of(witness_.files(), [&](const Moment* file) {
      return holds(*file) && (newest <= file->began || history_.ever(newest, holds)) && trusted(*file);
    });
  }

  bool route_file_says(TimePoint newest, const auto& holds) const {
    const auto vouched_for = [&](const Moment& file) {
      const size_t from = witness_.number();
      const auto agrees = [&](const auto& node) {
        const Gid gid = node->port.info.gid;
        const auto written = file.path(from, gid);
        return written && history_.ever(path_since_, [&](const Moment& moment) {
          return moment.path(from, gid) == written;
        });
      };
      return answer_.stale ||
             (witness_.last_path_answer() >= path_since_ && std::ranges::any_of(file.nodes, agrees));
    };
    return from_file() && file_says(newest, holds, vouched_for);
  }

  // The address.

  TimePoint newest_on_address() const {
    const Address& destination = question_.destination;
    const TimePoint last_ours =
        history_.unbroken_since([&](const Moment& moment) { return !asker(moment).owns(destination); });
    return std::max(evidence_.of_address[destination],
                    last_ours > witness_.started() ? last_ours : TimePoint{});
  }

  bool address_fair() {
    const Address& destination = question_.destination;
    if (destination.type() == Address::Type::gid) return path_.dgid == destination.gid();
    if (destination.type() == Address::Type::lid) return !answer_.ok() || path_.dlid == destination.lid();
    if (asker(history_.present()).owns(destination)) return path_.dgid == witness_.port().gid;

    const auto holds = [&](const Moment& moment) {
      const Node* const node = moment.with_gid(path_.dgid);
      return node != nullptr && node->owns(destination);
    };
    const TimePoint newest = newest_on_address();
    const TimePoint since =
        std::max(answer_.stale ? TimePoint{} : std::max(lease_began_, witness_.horizon()), newest);
    const bool in_file = answer_.address_origin == AddressOrigin::hosts_file;
    if (const auto when = history_.first(since, holds)) {
      if (!in_file && !lately(search_memory(), [](const Moment& moment) { return moment.peer_faults; })) {
        evidence_.of_address.raise(destination, *when);
      }
      return true;
    }
    return overheard_since(
               since, [&](const Overheard& word) { return word.source == destination; }, holds) ||
           (in_file && file_says(newest, holds, [](const Moment&) { return true; }));
  }

  // The path.

  bool source_fair() const {
    const auto ours = [&](const PortInfo& port) {
      return port.gid == path_.sgid && port.has_lid(path_.slid);
    };
    return ours(witness_.port()) || history_.ever(witness_.port_seen_at(), [&](const Moment& moment) {
      return ours(asker(moment).port.info);
    });
  }

  TimePoint newest_on_place() const {
    return known_since(
        std::max(evidence_.of_place[{path_.dgid, pkey_.full().value}], evidence_.reported[path_.dgid]));
  }

  bool place_fair() const {
    const auto holds = [&](const Moment& moment) {
      const Node* const node = moment.with_gid(path_.dgid);
      return node != nullptr && node->port.info.active() && node->port.info.has_lid(path_.dlid) &&
             node->port.info.pkey_index(pkey_);
    };
    if (path_.dgid == path_.sgid && witness_.port().has_lid(path_.dlid)) return true;
    const TimePoint since = std::max(question_.lasting ? asked_ : asked_ - kEvidenceAge, newest_on_place());
    const auto says = [&](const Overheard& word) {
      return word.sender.lid == path_.dlid || witness_.port().lmc != 0;
    };
    return history_.ever(since, holds) || (!question_.lasting && overheard_since(since, says, holds));
  }

  // When the SA last answered the same question. Without QoS, it does not tell services and classes apart.
  TimePoint newest_on_path() const {
    const bool qos = history_.ever({}, [](const Moment& moment) { return moment.qos.has_value(); });
    const auto what_counts = [qos](PathConstraints wish) {
      wish.reversible = true;
      if (wish.tclass == 0) wish.tclass.reset();
      if (!qos) wish.service_id = wish.qos_class = std::nullopt;
      return wish;
    };
    TimePoint newest;
    const auto found = evidence_.of_path.find(path_.dgid);
    if (found == evidence_.of_path.end()) return newest;
    for (const SaWord& word : found->second) {
      if (word.pkey.same_partition(pkey_) &&
          what_counts(word.constraints) == what_counts(question_.constraints))
        newest = std::max(newest, word.sent);
    }
    return known_since(newest);
  }

  bool may_believe_qos_off() const {
    return history_.ever(answer_.stale ? TimePoint{} : path_since_,
                         [](const Moment& then) { return !then.qos; });
  }

  // That QoS is off is a fact of its own. While it may be believed, one service's path stands for all.
  bool sa_would_say(const Moment& moment, const auto& expected) const {
    PathConstraints wish = question_.constraints;
    if (expected(moment.path(witness_.number(), destination_in(moment), pkey_, wish))) return true;
    if (!may_believe_qos_off()) return false;
    const auto as_for = [&](const PathConstraints& other) {
      wish.service_id = other.service_id;
      wish.qos_class = other.qos_class;
      return expected(moment.path(witness_.number(), destination_in(moment), pkey_, wish));
    };
    const auto told = evidence_.of_path.find(path_.dgid);
    return as_for({}) || (told != evidence_.of_path.end() &&
                          std::ranges::any_of(told->second, as_for, &SaWord::constraints));
  }

  Gid destination_in(const Moment& moment) const {
    if (path_.dgid || question_.destination.type() != Address::Type::lid) return path_.dgid;
    for (const auto& node : moment.nodes) {
      if (node->port.info.has_lid(question_.destination.lid())) return node->port.info.gid;
    }
    return {};
  }

  // A group's path is no more than both ports can carry.
  bool group_allows(const Moment& moment) const {
    const Node* const far = moment.with_gid(path_.dgid);
    const auto carries = [&](const Node& node) {
      return path_.rate.value.mbps() <= node.port.info.rate.mbps() &&
             path_.mtu.value.code <= node.port.info.mtu.code && node.port.info.pkey_index(pkey_);
    };
    return far != nullptr && carries(*far) && carries(asker(moment)) && path_.pkey.same_partition(pkey_) &&
           path_.sl == (path_.dgid == path_.sgid ? question_.constraints.sl.value_or(0) : 0);
  }

  bool terms_fair() const {
    const PathConstraints& wish = question_.constraints;
    if ((wish.mtu && !wish.mtu->accepts(path_.mtu.value)) ||
        (wish.rate && !wish.rate->accepts(path_.rate.value))) {
      return false;
    }
    if (answer_.path_origin == PathOrigin::group) {
      const auto holds = [&](const Moment& moment) { return group_allows(moment); };
      const TimePoint since =
          answer_.stale ? witness_.emptied()
                        : std::max(leased_since(asked_, options_.route_refresh, {}), witness_.horizon());
      return options_.route_prot == RouteProtocol::acm &&
             (history_.ever(since, holds) || overheard_since(
                                                 since, [](const Overheard&) { return true; }, holds));
    }
    if (answer_.path_origin == PathOrigin::loopback && path_.dgid == witness_.port().gid) {
      // Both its ends are the source, which the host knows as of its last event.
      const Port port{.info = witness_.port()};
      const auto own = best_path(port, port, {.pkey = pkey_, .constraints = wish}, std::nullopt, {});
      if (own && same_terms(*own, path_) && may_believe_qos_off()) return true;
    }
    const auto holds = [&](const Moment& moment) {
      return sa_would_say(moment, [&](const auto& truth) { return truth && same_terms(*truth, path_); });
    };
    const TimePoint newest = newest_on_path();
    return history_.ever(std::max(terms_since(), newest), holds) || route_file_says(newest, holds);
  }

  TimePoint terms_since() const {
    if (question_.force_sa || options_.observe_only) return asked_ - kEvidenceAge;
    // What was under way at a flush arrives after it.
    if (answer_.stale)
      return witness_.emptied() - (from_map() ? kMapLease : history_.longest_round_trip(witness_.emptied()));
    return std::max(path_since_, known_since(evidence_.reported[path_.dgid]));
  }

  // Failures.

  bool lately(Duration memory, const auto& holds) const { return history_.ever(asked_ - memory, holds); }

  // A question may also join a search at the end of its tries.
  Duration search_memory() const { return kFailureMemory + patience(history_, options_); }

  bool port_was_unusable() const {
    const auto unusable = [&](const PortInfo& port) { return !port.active() || !port.pkey_index(pkey_); };
    return unusable(witness_.port()) || history_.ever(asked_ - kEventAge, [&](const Moment& moment) {
      return unusable(asker(moment).port.info);
    });
  }

  bool there_was_no_path() const {
    // The daemon has yet to see that its own port has changed, and has asked in the name of the old one.
    const PortInfo& port = asker(history_.present()).port.info;
    if (port.gid != witness_.port().gid || port.lid != witness_.port().lid) return true;

    const auto holds = [&](const Moment& moment) {
      return sa_would_say(moment, [](const auto& truth) { return !truth; });
    };
    const Duration age = answer_.conclusive
                             ? kNoPathAge
                             : kFailureMemory + history_.longest_round_trip(asked_ - kFailureMemory);
    return history_.ever(asked_ - age, holds);
  }

  bool owner_could_not_answer() const {
    const Address& destination = question_.destination;
    const bool by_kernel = destination.is_ip() && options_.addr_fallback.neighbour;
    const auto unreachable = [&](const Moment& moment) {
      const Node* const owner = moment.owner_of(destination);
      return owner == nullptr || !moment.path(witness_.number(), owner->port.info.gid, pkey_) ||
             (!by_kernel && (!owner->daemon || moment.peer_faults));
    };
    const bool only_try_met_new_sm = options_.retries == 0 && witness_.new_sm() >= asked_ - search_memory();
    return history_.ever(std::max(asked_ - search_memory(), newest_on_address()), unreachable) ||
           (!by_kernel && (lately(kRejoining, sa_troubled) || only_try_met_new_sm));
  }

  bool sa_failed() const {
    return lately(kOutAfter + history_.longest_round_trip(asked_),
                  [](const Moment& moment) { return moment.sa_out || moment.sa_faults; }) ||
           history_.longest_round_trip(asked_) >= patience(history_, options_);
  }

  bool has_cause() const {
    // After a refusal the kernel asks the SA itself, and that is judged as a wait and a cost.
    if (question_.asker == Asker::kernel && !answer_.conclusive) return true;
    switch (answer_.failure) {
      case Failure::no_endpoint:
      case Failure::unknown_source:
      case Failure::no_ip_route:
      case Failure::port_down: return port_was_unusable();
      case Failure::no_path:
      case Failure::constraints_unmet: return there_was_no_path();
      case Failure::no_peer_answered: return owner_could_not_answer();
      case Failure::group_not_joined: return lately(kRejoining, sa_troubled) || owner_could_not_answer();
      case Failure::sa_silent:
      case Failure::sa_refused: return sa_failed() || hung() || port_was_unusable();
      case Failure::not_cached: return question_.no_delay;
      // librdmacm then asks the kernel, which costs it nothing.
      case Failure::declined: return question_.unhinted;
      default: return false;
    }
  }

  const History& history_;
  Witness& witness_;
  Evidence& evidence_;
  const ResolveOptions& options_;
  const Question& question_;
  const Answer& answer_;
  const PathRecord& path_;
  TimePoint asked_;
  TimePoint lease_began_;
  TimePoint path_since_;
  PKey pkey_;
};

}  // namespace

Duration patience(const History& history, const ResolveOptions& options) {
  return (options.timeout + history.present().lifetime.duration()) * (options.retries + 1);
}

std::optional<Objection> judge_answer(const History& history, Witness& witness, const ResolveOptions& options,
                                      const Question& question, TimePoint asked, const Answer& answer) {
  const std::string_view kind = Hearing{history, witness, options, question, asked, answer}.fault();
  if (kind.empty()) return std::nullopt;
  const std::string_view how = answer.ok() ? name_of(answer.path_origin) : name_of(answer.failure);
  return Objection{fmt::format("{} ({}, {})", kind, name_of(answer.address_origin), how),
                   fmt::format("node{} was asked for {}, and after {} gave {}", witness.number(),
                               describe(question), human(history.now() - asked), describe(answer))};
}

}  // namespace acmd::sim
