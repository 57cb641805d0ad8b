#include "paths/route_table.h"

#include <utility>

#include "paths/local_paths.h"
#include "paths/path_key.h"

namespace acmd {

RouteTable::RouteTable(Environment& env, Port& port, std::function<void()> on_news)
    : env_(env), port_(port), on_news_(std::move(on_news)), check_timer_(env.scheduler, on_news_) {}

void RouteTable::follow_source(PKey pkey) {
  const PortInfo& port = port_.info();
  if (port.gid != source_gid_ || port.lid != source_lid_) clear();
  if (pkey != pkey_) checked_.reset();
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
    if (!same) checked_.reset();
    routes_.try_emplace(entry.guid, same ? old->second : Route{entry});
    by_lid_.try_emplace(entry.lid, entry.guid);
    port_.saw_lid(entry.lid);
  }
  written_ = written;
}

bool RouteTable::contradicted(const PathRecord& path) const {
  const Horizon horizon =
      port_.horizons().of_destination(path.dgid, path.dlid.base(port_.info().lmc), as_of());
  return horizon.hides(as_of()) || found_wrong_.hides(written_);
}

bool RouteTable::match(const PathQuery& query, PathRecord& path) const {
  if (routes_.empty() || names_qos_fields(query.constraints)) return false;
  const Gid dgid = query.dgid ? query.dgid : gid_at(query.dlid);
  const auto found = routes_.find(dgid.guid);
  if (found == routes_.end()) return false;
  path = route_file_path(port_.info(), pkey_, found->second.entry);
  const bool as_asked = path.dgid == dgid && (!query.dlid || query.dlid == path.dlid) &&
                        (!query.slid || query.slid == path.slid) && already_meets(path, query.constraints);
  return as_asked && !contradicted(path);
}

Verdict RouteTable::verdict_on_file() const {
  return checked_ ? judge(*checked_, port_.horizon(), env_.path_lease(), env_.now()) : Verdict::confirm;
}

std::optional<Verdict> RouteTable::peek(const PathQuery& query, PathFact& fact) const {
  if (!match(query, fact.value)) return std::nullopt;
  fact.source = PathOrigin::route_file;
  fact.as_of = as_of();
  return verdict_on_file() == Verdict::confirm ? Verdict::confirm : Verdict::serve;
}

Verdict RouteTable::use(Gid dgid) {
  Route& route = routes_.at(dgid.guid);
  const Lease lease = env_.path_lease();
  const TimePoint now = env_.now();
  const bool steady =
      route.last_used != TimePoint{} && judge(route.last_used, {}, lease, now) != Verdict::confirm;
  if (!steady) route.used_since = now;
  route.last_used = now;
  if (judge(route.used_since, {}, lease, now) != Verdict::serve) return Verdict::renew;
  // One path speaks for the whole file.
  if (verdict_on_file() == Verdict::serve || !lease || now < next_renewal_) return Verdict::serve;
  next_renewal_ = now + renewal_time(*lease) / 2;
  return Verdict::renew;
}

bool RouteTable::promises(const PathQuery& query) {
  PathRecord path;
  if (!match(query, path)) return false;
  if (check_timer_.running()) return true;
  check_timer_.start(kSlowCheck);
  return false;
}

// An answer to another question than the file's still shows where the port is.
void RouteTable::compare_place(const PathFact& said) {
  const Lid base = said.value.dlid.base(port_.info().lmc);
  const auto route = routes_.find(said.value.dgid.guid);
  const bool differs = route == routes_.end() ? by_lid_.contains(base)
                                              : route->second.entry.lid.base(port_.info().lmc) != base;
  if (differs) port_.horizons().sighted(said.value.dgid, base, said.as_of);
}

void RouteTable::compare(const PathQuery& query, const PathResult& result) {
  PathRecord path;
  if (!match(query, path)) return result.ok() ? compare_place(result.fact) : void();
  const PathFact& said = result.fact;
  if (result.ok() && same_attributes(path, said.value)) {
    checked_ = std::max(checked_.value_or(said.as_of), said.as_of);
  } else if (result.ok() && said.as_of > written_) {
    found_wrong_.move_to(said.as_of);
    env_.log.warning(Topic::fabric,
                     "{}: the route file is out of date, and is not used until it is written anew: the SA "
                     "has another path to {}",
                     port_.info().id, path.dgid);
  }
  if (check_timer_.running()) check_timer_.start({});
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

std::optional<CachedPath> RouteTable::dump(Gid dgid) const {
  const auto found = routes_.find(dgid.guid);
  // A port that is down can have another GID already.
  if (found == routes_.end() || dgid.prefix != source_gid_.prefix || port_.info().gid != source_gid_)
    return std::nullopt;
  const PathRecord path = route_file_path(port_.info(), pkey_, found->second.entry);
  return CachedPath{.path = path,
                    .origin = PathOrigin::route_file,
                    .age = env_.now() - written_,
                    .suspect = contradicted(path) || verdict_on_file() == Verdict::confirm,
                    .used = found->second.last_used != TimePoint{}};
}

}  // namespace acmd
