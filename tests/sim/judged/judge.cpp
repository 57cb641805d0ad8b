#include "tests/sim/judged/judge.h"

namespace acmd::sim {
namespace {

// A failure may be remembered for 2 s, and a reply takes at most as long.
constexpr Duration kNoPathMemory = 5s;
// A question may also join a look-up that is at the end of its tries.
constexpr Duration kSilenceMemory = 15s;
// After trouble with the SA, a daemon's next join may wait for its back-off.
constexpr Duration kRejoining = 75s;

// No question waits longer than the first, unless a lossy SA holds up a job's queue: each may use all its
// tries. The SA must meanwhile have answered a job's worth of others.
constexpr Duration kLongestWait = 1min;
constexpr Duration kLongestQueue = 10min;
constexpr ptrdiff_t kJob = 16;
constexpr Duration kMapLease = 10s;

bool sa_error(const Moment& moment) { return moment.sa_out || moment.sa_faults; }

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
        lease_began_(options.route_refresh ? asked - *options.route_refresh : TimePoint{}),
        path_since_(std::max(answer.path_origin == PathOrigin::fabric_map ? asked - kMapLease : lease_began_,
                             witness.path_horizon())),
        pkey_(question.pkey ? question.pkey : kDefaultPKey) {}

  // The kind of fault, or nothing.
  std::string_view fault() {
    if (history_.now() - asked_ > longest_wait()) return "waited too long";
    if (answer_.failure == Failure::no_path && !address_fair()) return "no path, to an old address";
    if (!answer_.ok()) return has_cause() ? "" : "failure without a cause";
    if (answer_.stale && !sa_out()) return "stale, though the SA is not out";
    if (!address_fair()) return "old address";
    if (question_.gid_only) return {};
    if (!source_fair()) return "old source";
    if (witness_.port().grh_required && path_.hop_limit == 0) return "no GRH";
    if (!place_fair()) return "old LID, or a port that has gone";
    if (!terms_fair()) return "old SL, MTU, rate or partition";
    return {};
  }

 private:
  const Node& asker(const Moment& moment) const { return moment.node(witness_.number()); }
  Duration longest_wait() const {
    const bool queued = witness_.paths_answered_since(asked_) >= kJob &&
                        history_.ever(asked_, [](const Moment& moment) { return moment.sa_faults; });
    return queued ? kLongestQueue : kLongestWait;
  }
  bool from_file() const { return answer_.path_origin == PathOrigin::route_file; }
  bool plain() const { return pkey_ == kDefaultPKey && question_.constraints == PathConstraints{}; }
  bool sa_out() const {
    return witness_.sa_seems_out() ||
           history_.ever(asked_, [](const Moment& moment) { return moment.sa_out; });
  }
  bool excused_as_stale(const auto& holds) const { return answer_.stale && history_.ever({}, holds); }

  bool overheard_since(TimePoint since, const auto& says, const auto& holds) const {
    return std::ranges::any_of(witness_.overheard(), [&](const Overheard& word) {
      return word.arrived >= since && word.sender.gid == path_.dgid && says(word) &&
             holds(history_.at(word.sent));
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
      return witness_.paths_answered_since(path_since_) > 0 && std::ranges::any_of(file.nodes, agrees);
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
    const TimePoint since = std::max({lease_began_, witness_.horizon(), newest});
    const bool in_file = answer_.address_origin == AddressOrigin::hosts_file;
    if (const auto when = history_.first(since, holds)) {
      if (!in_file &&
          !history_.ever(asked_ - kSilenceMemory, [](const Moment& moment) { return moment.peer_faults; })) {
        evidence_.of_address.raise(destination, *when);
      }
      return true;
    }
    return overheard_since(
               since, [&](const Overheard& word) { return word.source == destination; }, holds) ||
           (in_file && file_says(newest, holds, [](const Moment&) { return true; })) ||
           excused_as_stale(holds);
  }

  // The path.

  // The word of a file, the map or a peer shows nothing of what the SA has said.
  bool shows_what_the_sa_said() const {
    return !from_file() && answer_.path_origin != PathOrigin::group &&
           answer_.path_origin != PathOrigin::fabric_map && !answer_.stale && witness_.replies_in_order();
  }

  bool source_fair() const {
    const auto ours = [&](const PortInfo& port) {
      return port.gid == path_.sgid && port.has_lid(path_.slid);
    };
    return ours(witness_.port()) || history_.ever(witness_.port_seen_at(), [&](const Moment& moment) {
      return ours(asker(moment).port.info);
    });
  }

  // When another port was last heard at the path's LID. Virtual functions that share it are no rivals.
  TimePoint newest_rival() const {
    // A port that has never spoken cannot be told from a function of one that seems to have stayed there.
    auto& heard_at = evidence_.last_lid.contains(path_.dgid) ? evidence_.at_lid : evidence_.came_to_lid;
    TimePoint newest;
    for (const auto& [gid, heard] : heard_at[path_.dlid].all()) {
      const auto siblings = [&, other = gid](const Moment& moment) {
        const Node* const one = moment.with_gid(path_.dgid);
        const Node* const two = moment.with_gid(other);
        return one != nullptr && two != nullptr && one->port.info.lid == two->port.info.lid;
      };
      if (heard > newest && !history_.ever({}, siblings)) newest = heard;
    }
    return newest;
  }

  bool place_fair() {
    const auto holds = [&](const Moment& moment) {
      const Node* const node = moment.with_gid(path_.dgid);
      return node != nullptr && node->port.info.active() && node->port.info.has_lid(path_.dlid);
    };
    if (path_.dgid == path_.sgid) return witness_.port().has_lid(path_.dlid) || history_.ever(asked_, holds);
    const TimePoint newest = std::max(evidence_.of_port[path_.dgid], newest_rival());
    const TimePoint since = std::max(path_since_, newest);
    if (const auto when = history_.first(since, holds)) {
      if (shows_what_the_sa_said()) evidence_.of_port.raise(path_.dgid, *when);
      return true;
    }
    const auto says = [&](const Overheard& word) { return word.sender.lid == path_.dlid; };
    return (answer_.path_origin == PathOrigin::group && overheard_since(since, says, holds)) ||
           route_file_says(newest, holds) || excused_as_stale(holds);
  }

  bool may_believe_qos_off() const {
    return history_.ever(answer_.stale ? TimePoint{} : path_since_,
                         [](const Moment& then) { return !then.qos; });
  }

  // That QoS is off is a fact of its own. While it may be believed, so may a path that was asked for without
  // the service ID.
  bool sa_would_say(const Moment& moment, const auto& expected) const {
    PathConstraints wish = question_.constraints;
    if (expected(moment.path(witness_.number(), destination_in(moment), pkey_, wish))) return true;
    if (!wish.service_id) return false;
    wish.service_id.reset();
    return may_believe_qos_off() &&
           expected(moment.path(witness_.number(), destination_in(moment), pkey_, wish));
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
           path_.sl == 0;
  }

  bool terms_fair() {
    const PathConstraints& wish = question_.constraints;
    if ((wish.mtu && !wish.mtu->accepts(path_.mtu.value)) ||
        (wish.rate && !wish.rate->accepts(path_.rate.value))) {
      return false;
    }
    if (answer_.path_origin == PathOrigin::group) {
      const auto holds = [&](const Moment& moment) { return group_allows(moment); };
      const TimePoint since = std::max(lease_began_, witness_.horizon());
      return options_.route_prot == RouteProtocol::acm &&
             (history_.ever(since, holds) ||
              overheard_since(
                  since, [](const Overheard&) { return true; }, holds) ||
              excused_as_stale(holds));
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
    const TimePoint newest = plain() ? evidence_.of_path[path_.dgid] : TimePoint{};
    if (const auto when = history_.first(std::max(path_since_, newest), holds)) {
      if (plain() && shows_what_the_sa_said()) evidence_.of_path.raise(path_.dgid, *when);
      return true;
    }
    return route_file_says(newest, holds) || excused_as_stale(holds);
  }

  // Failures.

  bool lately(Duration memory, const auto& holds) const { return history_.ever(asked_ - memory, holds); }

  bool port_was_unusable() const {
    const auto unusable = [&](const PortInfo& port) { return !port.active() || !port.pkey_index(pkey_); };
    return unusable(witness_.port()) || history_.ever(asked_ - 1s, [&](const Moment& moment) {
      return unusable(asker(moment).port.info);
    });
  }

  bool there_was_no_path() {
    // The daemon has yet to see that its own port has changed, and has asked in the name of the old one.
    const PortInfo& port = asker(history_.present()).port.info;
    if (port.gid != witness_.port().gid || port.lid != witness_.port().lid) return true;

    const auto holds = [&](const Moment& moment) {
      return sa_would_say(moment, [](const auto& truth) { return !truth; });
    };
    const TimePoint since =
        std::max({asked_ - kNoPathMemory, witness_.horizon(), evidence_.of_port[path_.dgid]});
    const auto when = history_.first(since, holds);
    if (when && plain() && path_.dgid && witness_.replies_in_order())
      evidence_.of_port.raise(path_.dgid, *when);
    return when.has_value();
  }

  bool owner_could_not_answer() const {
    const Address& destination = question_.destination;
    const bool by_kernel = destination.is_ip() && options_.addr_fallback.neighbour;
    const auto unreachable = [&](const Moment& moment) {
      const Node* const owner = moment.owner_of(destination);
      return owner == nullptr || !owner->port.info.active() || !asker(moment).port.info.active() ||
             (!by_kernel && (!owner->daemon || moment.peer_faults));
    };
    return history_.ever(std::max(asked_ - kSilenceMemory, newest_on_address()), unreachable) ||
           (!by_kernel && lately(kRejoining, sa_error));
  }

  bool has_cause() {
    switch (answer_.failure) {
      case Failure::no_endpoint:
      case Failure::unknown_source:
      case Failure::no_ip_route:
      case Failure::port_down: return port_was_unusable();
      case Failure::no_path:
      case Failure::constraints_unmet: return there_was_no_path();
      case Failure::no_peer_answered: return owner_could_not_answer();
      case Failure::group_not_joined: return lately(kRejoining, sa_error) || owner_could_not_answer();
      case Failure::sa_silent:
      case Failure::sa_refused:
        return witness_.sa_seems_out() || lately(kSilenceMemory, sa_error) || port_was_unusable();
      case Failure::not_cached: return question_.no_delay;
      case Failure::declined:
        return question_.unhinted &&
               (lately(kRejoining, sa_error) ||
                history_.ever(path_since_, [](const Moment& moment) { return moment.qos.has_value(); }));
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

std::optional<Objection> judge(const History& history, Witness& witness, const ResolveOptions& options,
                               const Question& question, TimePoint asked, const Answer& answer) {
  const std::string_view kind = Hearing{history, witness, options, question, asked, answer}.fault();
  if (kind.empty()) return std::nullopt;
  const std::string_view how = answer.ok() ? name_of(answer.path_origin) : name_of(answer.failure);
  return Objection{fmt::format("{} ({}, {})", kind, name_of(answer.address_origin), how),
                   fmt::format("node{} was asked for {}, and after {} gave {}", witness.number(),
                               describe(question), human(history.now() - asked), describe(answer))};
}

std::string describe(const Question& question) {
  const std::string constraints = question.constraints.to_string();
  return fmt::format("{}{}{}{}{}{}{}", question.destination.to_string(),
                     question.pkey ? fmt::format(" in {}", question.pkey) : "",
                     constraints.empty() ? "" : " with " + constraints, question.no_delay ? ", at once" : "",
                     question.force_sa ? ", from the SA" : "", question.gid_only ? ", GID only" : "",
                     question.unhinted ? ", unhinted" : "");
}

std::string describe(const Answer& answer) {
  const PathRecord& path = answer.path;
  const std::string what = answer.ok()
                               ? fmt::format("LID {} from LID {}, SL {}, {}, {}", path.dlid, path.slid,
                                             path.sl, path.mtu.value.to_string(), path.rate.value.to_string())
                               : std::string{name_of(answer.failure)};
  return fmt::format("{}{}: {} (address: {}, {} old; path: {}, {} old)", answer.stale ? "stale " : "",
                     path.dgid, what, name_of(answer.address_origin), human(answer.address_age),
                     name_of(answer.path_origin), human(answer.path_age));
}

}  // namespace acmd::sim
