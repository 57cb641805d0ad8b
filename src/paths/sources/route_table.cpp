#include "paths/sources/route_table.h"

#include <utility>

#include "paths/sources/local_paths.h"
#include "paths/sources/path_key.h"

namespace acmd {

void RouteTable::follow_source(const LocalEnd& before) {
  if (local_.gid != before.gid || local_.lid != before.lid) clear();
  if (local_.pkey != before.pkey) checked_ = TimePoint::min();
}

void RouteTable::load(const std::vector<RouteEntry>& routes, TimePoint written) {
  const auto before = std::exchange(routes_, {});
  by_lid_ = {};
  if (found_wrong_.hides(written)) return;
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
  return route.use && env_.now() - route.use.last < env_.path_term.end;
}

std::optional<Candidate> RouteTable::find(const PathQuery& query) const {
  if (routes_.empty()) return std::nullopt;
  const auto at_lid = query.dgid ? by_lid_.end() : by_lid_.find(query.dlid);
  const auto found = routes_.find(at_lid == by_lid_.end() ? query.dgid.guid : at_lid->second);
  if (found == routes_.end()) return std::nullopt;
  const Route& route = found->second;
  const PathRecord path = route_file_path(port_.info(), local_.pkey, route.entry);
  if ((query.dgid && query.dgid != path.dgid) || !already_meets(path, query)) return std::nullopt;
  const bool ages = in_steady_use(route) && env_.path_lease();
  return Candidate{.path = path,
                   .origin = PathOrigin::route_file,
                   .as_of = written_ - kOverlap,
                   .vouched = checked_,
                   .renew_from = ages ? route.used_since + env_.path_term.renew_at : TimePoint::max(),
                   .assumes_no_qos = static_cast<bool>(QosFields::of(query.constraints)),
                   .use = &route.use};
}

void RouteTable::on_served(const Candidate& served, Requester requester) {
  Route& route = routes_.at(served.path.dgid.guid);
  if (!in_steady_use(route)) route.used_since = env_.now();
  route.use.note(requester, env_.now());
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

void RouteTable::on_compared(const Candidate& held, TimePoint as_of, Difference difference) {
  if (difference == Difference::none) checked_ = std::max(checked_, as_of);
  if (refutes_source(difference) && as_of > written_ && !found_wrong_.hides(written_)) {
    found_wrong_.move_to(as_of);
    clear();
    env_.log.warning({Topic::fabric, Requester::daemon()},
                     "{}: the route file is out of date, and is not used until it is written anew: the SA "
                     "has another path to {}",
                     port_.info().id, held.path.dgid);
  }
  if (env_.now() < std::exchange(check_ends_, {})) news_.notify();
}

size_t RouteTable::clear() {
  by_lid_ = {};
  return std::exchange(routes_, {}).size();
}

void RouteTable::list(GidPage& page) const {
  for (const auto& [guid, route] : routes_) page.offer({local_.gid.prefix, guid});
}

}  // namespace acmd
