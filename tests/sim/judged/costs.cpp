#include "tests/sim/judged/costs.h"

namespace acmd::sim {
namespace {

size_t beyond(size_t count, size_t allowed) { return count - std::min(count, allowed); }
size_t times(Duration step, Duration within) { return static_cast<size_t>(within / step); }

size_t changes_of_policy(const History& history) {
  size_t changes = 0;
  const Moment* before = nullptr;
  history.ever({}, [&](const Moment& moment) {
    if (before != nullptr && before->qos != moment.qos) ++changes;
    before = &moment;
    return false;
  });
  return changes;
}

size_t made_again(const Account& account, const Bill& host) {
  return host.wasted + host.held_messages + times(kRepeat, host.held) + account.overtaken + account.repeats +
         account.tries_of_time_outs + account.moved_addresses;
}

std::optional<Objection> judge_time(const History& history, size_t number, const Account& account,
                                    const Bill& host, const Bill& twin, Duration request_time) {
  const size_t tries = 1 + times(kRepeat, history.longest_round_trip({}));
  const size_t upkeep = tries * (Account::kUpkeep * account.events + times(10min, history.age()) +
                                 account.names + account.unhinted);
  const size_t bursts = account.questions / Account::kBurst;
  const size_t free_tables = bursts + std::min(account.names, 1 + times(1min, history.age()));
  const size_t paid_tables = beyond(host.tables, free_tables);

  const size_t used =
      host.paths + beyond(host.others, upkeep) +
      (paid_tables == 0 ? 0 : times(request_time, host.table_time) * paid_tables / host.tables);
  const size_t allowed =
      twin.paths + made_again(account, host) + std::min(bursts, account.events) * Account::kSizeSearch;
  if (used <= allowed || used <= allowed + Account::kSlRepeats * changes_of_policy(history))
    return std::nullopt;
  return Objection{
      host.paths > allowed ? "more paths than the twin" : "more upkeep or tables than the twin has paid for",
      fmt::format(
          "node{} cost the SA {} paths, {} tables and {} other requests, and its twin {} paths. That is {} "
          "requests too many",
          number, host.paths, host.tables, host.others, twin.paths, used - allowed)};
}

std::optional<Objection> judge_log(const History& history, size_t number, const Account& account,
                                   const Bill& host, const Bill& twin) {
  const auto blame = [&](std::string kind, const SaError& error) {
    return Objection{
        std::move(kind),
        fmt::format("node{} made OpenSM log ERR {:X} for {} in {}: {} errors in all, and its twin {}", number,
                    static_cast<unsigned>(error.code), error.destination, error.pkey, host.errors.size(),
                    twin.errors.size())};
  };
  // A request that is made again, or later, may meet another fabric than the twin's did.
  size_t allowed = made_again(account, host) + host.losses;
  size_t own = 0;
  for (auto error = host.errors.begin(); error != host.errors.end(); ++error) {
    const auto had_path = [&](const Moment& moment) {
      return moment.path(number, error->destination, error->pkey).has_value();
    };
    if (std::find(host.errors.begin(), error, *error) == error && history.ever({}, had_path)) ++allowed;
    if (std::ranges::find(twin.errors, *error) == twin.errors.end() && ++own > allowed)
      return blame("an error that the twin does not cause", *error);
  }
  if (host.errors.size() <= twin.errors.size() + allowed) return std::nullopt;
  return blame("more errors than the twin", host.errors.back());
}

}  // namespace

std::optional<Objection> judge_cost(const History& history, size_t number, const Account& account,
                                    const Bill& host, const Bill& twin, Duration request_time) {
  if (auto objection = judge_log(history, number, account, host, twin)) return objection;
  return judge_time(history, number, account, host, twin, request_time);
}

}  // namespace acmd::sim
