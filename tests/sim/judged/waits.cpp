#include "tests/sim/judged/waits.h"

#include "tests/sim/judged/answers.h"

namespace acmd::sim {
namespace {

// The peers are asked before the kernel or the SA, where only their word spares the SA.
constexpr Duration kPeersFirst = 100ms;

// The 10 s for which OpenSM may hold a request, and the tries that show that the SA is out.
constexpr Duration kNoticedOutage = 12s;

class Stopwatch {
 public:
  Stopwatch(const History& history, const ResolveOptions& options, const Trial& trial,
            const Setbacks& setbacks)
      : history_(history),
        options_(options),
        trial_(trial),
        question_(trial.question),
        setbacks_(setbacks),
        asked_(trial.asked),
        round_trip_(history.longest_round_trip(trial.asked)) {}

  std::string_view fault() const {
    if (trial_.kernel && !failure_fair()) return "the kernel's question failed";
    if (history_.now() - asked_ <= kLongerThanTwin) return {};
    if (question_.no_delay && setbacks_.last_event < asked_) return "waited, though it was not to";
    if (history_.now() <= due() + kLongerThanTwin) return {};
    return by_address() ? "waited too long for an address" : "waited longer than the twin";
  }

 private:
  bool by_address() const {
    return question_.destination.is_ip() || question_.destination.type() == Address::Type::name;
  }
  bool has_fallback() const {
    return question_.asker == Asker::kernel || question_.asker == Asker::librdmacm;
  }
  bool keeps_to_window() const { return options_.sa_depth || !has_fallback(); }
  Duration repeat_time() const {
    const Duration back_off = 2 * patience(history_, options_) / (options_.retries + 1);
    return std::max(
        {kRepeat * 3 / 2, setbacks_.round_trip_seen * 7 / 2, has_fallback() ? Duration{} : back_off});
  }
  PKey pkey() const { return question_.pkey ? question_.pkey : kDefaultPKey; }
  std::optional<PathRecord> path_in(const Moment& moment) const {
    return moment.path(trial_.number, trial_.destination, pkey(), question_.constraints);
  }

  // A refusal sends the kernel to the SA, whose "no path" is true; the daemon's own is judged as an answer.
  bool failure_fair() const {
    const SaQuery::Status status = trial_.kernel->status();
    if (status == SaQuery::Status::path || status == SaQuery::Status::no_path) return true;
    const bool port_down = history_.ever(
        asked_, [&](const Moment& moment) { return !moment.node(trial_.number).port.info.active(); });
    if (port_down || setbacks_.bill.last_loss >= asked_ || setbacks_.bill.held_until >= asked_) return true;
    // Only a daemon can outlast the caller's time-out.
    const bool on_its_own =
        setbacks_.last_event >= asked_ ||
        history_.ever(asked_, [&](const Moment& moment) { return !moment.node(trial_.number).daemon; });
    const bool too_slow =
        round_trip_ >= trial_.kernel->longest() || trial_.twin->status() == SaQuery::Status::timed_out;
    return too_slow && (on_its_own || round_trip_ >= patience(history_, options_) || options_.sa_depth ||
                        lately_no_path() || handed_back() || shared_in_vain());
  }

  bool handed_back() const {
    return history_.ever(asked_ - kRejoining,
                         [](const Moment& moment) { return moment.sa_out || moment.sa_faults; });
  }
  bool lately_no_path() const {
    return history_.ever(asked_ - kFailureMemory - round_trip_,
                         [&](const Moment& moment) { return !path_in(moment); });
  }

  bool shared_in_vain() const {
    if (history_.ever(asked_, [](const Moment& moment) { return moment.qos.has_value(); }) &&
        history_.ever({}, [](const Moment& moment) { return !moment.qos; }))
      return true;
    const auto path = path_in(history_.present());
    return trial_.found_request &&
           (!path || history_.ever({}, [&](const Moment& moment) { return path_in(moment) != path; }));
  }

  bool in_long_outage() const {
    if (!trial_.kernel || trial_.twin->status() != SaQuery::Status::timed_out || !setbacks_.owed_since)
      return false;
    const TimePoint began = *setbacks_.owed_since;
    return asked_ - began >= kNoticedOutage + 10 * setbacks_.round_trip_seen &&
           setbacks_.last_event < began &&
           !history_.ever(began, [](const Moment& moment) { return !moment.sa_out; });
  }

  TimePoint due() const {
    if (trial_.twin && trial_.twin->status() == SaQuery::Status::open) return history_.now();
    if (in_long_outage()) return trial_.twin->ended();
    const Bill& bill = setbacks_.bill;
    const auto path = path_in(history_.present());
    const TimePoint changed =
        history_.unbroken_since([&](const Moment& moment) { return path_in(moment) == path; });

    const int rounds = shared_in_vain() ? 2 : 1;
    TimePoint due =
        std::max({asked_ + rounds * round_trip_, trial_.twin ? trial_.twin->ended() : asked_,
                  bill.last_loss + repeat_time() + 2 * round_trip_, bill.held_until + rounds * round_trip_,
                  setbacks_.last_event + (rounds + 1) * round_trip_, changed + 2 * round_trip_});
    if (const Duration tries = patience(history_, options_);
        (options_.sa_depth ? 2 : 1) * round_trip_ >= tries)
      due += tries + (trial_.kernel ? trial_.kernel->longest() : Duration{});
    if (keeps_to_window()) due = std::max(due, setbacks_.last_sa_answer + round_trip_);
    return by_address() ? due + search_time() : due;
  }

  Duration search_time() const {
    const Address& destination = question_.destination;
    const bool by_kernel = destination.is_ip() && options_.addr_fallback.neighbour;
    const auto in_doubt = [&](const Moment& moment) {
      const Node* const owner = moment.owner_of(destination);
      return owner == nullptr || owner->port.info.gid != trial_.destination || moment.peer_faults ||
             !moment.path(trial_.number, trial_.destination, pkey()) || (!by_kernel && !owner->daemon);
    };
    const Duration tries = patience(history_, options_);
    if (history_.ever({}, in_doubt)) return 2 * tries + 2 * round_trip_;
    // Peers are asked in a group, and both sides must have joined it.
    const bool joining =
        history_.ever(asked_ - kRejoining, [](const Moment& moment) { return moment.sa_troubled(); });
    if (joining) return 2 * tries + 2 * round_trip_;
    return options_.route_prot == RouteProtocol::acm || !by_kernel ? kPeersFirst : Duration{};
  }

  const History& history_;
  const ResolveOptions& options_;
  const Trial& trial_;
  const Question& question_;
  const Setbacks& setbacks_;
  TimePoint asked_;
  Duration round_trip_;
};

std::string outcome_of(const SaQuery& query, TimePoint asked) {
  static constexpr std::array<std::string_view, 5> kOutcomes{"nothing yet", "a path", "no path", "an error",
                                                             "a time-out"};
  const std::string_view what = kOutcomes.at(static_cast<size_t>(query.status()));
  if (query.status() == SaQuery::Status::open) return std::string{what};
  return fmt::format("{} after {} and {} tries", what, human(query.ended() - asked), query.tries());
}

}  // namespace

std::optional<Objection> judge_wait(const History& history, const ResolveOptions& options, const Trial& trial,
                                    const Setbacks& setbacks) {
  const std::string_view kind = Stopwatch{history, options, trial, setbacks}.fault();
  if (kind.empty()) return std::nullopt;
  return Objection{std::string{kind},
                   fmt::format("node{} was asked for {}, and had {}; its twin had {}", trial.number,
                               describe(trial.question),
                               trial.kernel ? outcome_of(*trial.kernel, trial.asked)
                                            : "an answer after " + human(history.now() - trial.asked),
                               trial.twin ? outcome_of(*trial.twin, trial.asked) : "no question")};
}

}  // namespace acmd::sim
