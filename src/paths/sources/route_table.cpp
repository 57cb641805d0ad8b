#include "paths/sources/route_table.h"

#include <utility>

#include "paths/sources/local_paths.h"
#include "paths/sources/path_key.h"

namespace acmd {

RouteTable::RouteTable(Environment& env, Port& port, std::function<void()> on_news)
    : env_(env), port_(port), on_news_(std::move(on_news)) {}

void RouteTable::follow_source(PKey pkey) {
  const PortInfo& port = port_.info();
  if (port.gid != source_gid_ || port.lid != source_lid_) clear();
  if (pkey != pkey_) checked_ = TimePoint::min();
  source_gid_ = port.gid;
  source_lid_ = port.lid;
  pkey_ = pkey;
}

void RouteTable::load(const std::vector<RouteEntry>& routes, TimePoint written) {
  const auto before = std::exchange(routes_, {});
  by_lid_ = {};
  routes_.reserve(routes.size());
  by_lid_.reserve(routes.size());
  for (const RouteEntry& entry : routes) {
    if (routes_.size() >= env_.limits.paths) break;
    const auto old = before.find(entry.guid);
    const bool same = old != before.end() && old->second.entry == entry;
    if (!same) checked_ = TimePoint::min();
    routes_.try_emplace(entry.guid, same ? old->second : Route{entry});
    by_lid_.try_emplace(entry.lid, entry.guid);
    port_.saw_lid(entry.lid);
  }
  written_ = written;
}

bool RouteTable::in_steady_use(const Route& route) const {
  return route.last_used != TimePoint{} && env_.now() - route.last_used < env_.path_term.end;
}

std::optional<Candidate> RouteTable::find(const PathQuery& query) const {
  if (routes_.empty() || found_wrong_.hides(written_)) return std::nullopt;
  const Gid dgid = query.dgid ? query.dgid : gid_at(query.dlid);
  const auto found = routes_.find(dgid.guid);
  if (found == routes_.end()) return std::nullopt;
  const Route& route = found->second;
  const PathRecord path = route_file_path(port_.info(), pkey_, route.entry);
  const bool as_asked = path.dgid == dgid && (!query.dlid || query.dlid == path.dlid) &&
                        (!query.slid || query.slid == path.slid) && already_meets(path, query.constraints);
  if (!as_asked) return std::nullopt;
  const bool ages = in_steady_use(route) && env_.path_lease();
  return Candidate{.path = path,
                   .origin = PathOrigin::route_file,
                   .as_of = written_ - kOverlap,
                   .vouched = checked_,
                   .renew_from = ages ? route.used_since + env_.path_term.renew_at : TimePoint::max(),
                   .assumes_no_qos = static_cast<bool>(QosFields::of(query.constraints))};
}

void RouteTable::on_served(const Candidate& served, Requester /*requester*/) {
  Route& route = routes_.at(served.path.dgid.guid);
  if (!in_steady_use(route)) route.used_since = env_.now();
  route.last_used = env_.now();
}

bool RouteTable::take_renewal(const Candidate& served) {
  const TimePoint now = env_.now();
  if (now >= served.renew_from) return true;
  if (now < next_renewal_) return false;
  next_renewal_ = now + renewal_time(env_.path_term.end) / 2;
  return true;
}

void RouteTable::prefetch(const PathQuery& query, Reason reason) {
  if (env_.now() < check_ends_ || !concerns_whole_source(reason) || dictates_attributes(query.constraints) ||
      !find(query))
    return;
  check_ = query;
  check_ends_ = env_.now() + kLongestDetour;
}

bool RouteTable::prefetch_pending(const PathQuery& query) const {
  return env_.now() < check_ends_ && query != check_ && find(query);
}

void RouteTable::on_compared(const Candidate& held, Difference difference, TimePoint as_of) {
  if (difference == Difference::none) checked_ = std::max(checked_, as_of);
  if (refutes_source(difference) && as_of > written_ && !found_wrong_.hides(written_)) {
    found_wrong_.move_to(as_of);
    env_.log.warning({Topic::fabric, Requester::daemon()},
                     "{}: the route file is out of date, and is not used until it is written anew: the SA "
                     "has another path to {}",
                     port_.info().id, held.path.dgid);
  }
  if (env_.now() < std::exchange(check_ends_, {})) on_news_();
}

size_t RouteTable::erase(Gid dgid) {
  return dgid.prefix == source_gid_.prefix ? routes_.erase(dgid.guid) : 0;
}

size_t RouteTable::clear() {
  by_lid_ = {};
  return std::exchange(routes_, {}).size();
}

Gid RouteTable::gid_at(Lid lid) const {
  const auto found = by_lid_.find(lid);
  return found == by_lid_.end() ? Gid{} : Gid{source_gid_.prefix, found->second};
}

void RouteTable::list(GidPage& page) const {
  for (const auto& [guid, route] : routes_) page.offer({source_gid_.prefix, guid});
}

std::optional<Listed> RouteTable::dump(Gid dgid) const {
  const auto found = routes_.find(dgid.guid);
  // A port that is down can have another GID already.
  if (found == routes_.end() || dgid.prefix != source_gid_.prefix || port_.info().gid != source_gid_)
    return std::nullopt;
  const PathRecord path = route_file_path(port_.info(), pkey_, found->second.entry);
  const TimePoint vouched = found_wrong_.hides(written_) ? TimePoint::min() : checked_;
  return Listed{{},
                {path, PathOrigin::route_file, written_ - kOverlap, vouched},
                found->second.last_used != TimePoint{}};
}

}  // namespace acmd
