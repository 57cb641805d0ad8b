#include "map/publisher/atlas.h"

#include <algorithm>
#include <tuple>

namespace acmd::publisher {
namespace {

// After a change, the SM must be this long at rest.
constexpr Duration kRest = 900ms;
constexpr Duration kRetryAfterFailure = 5s;
constexpr Duration kRetryWithoutRoom = 1h;

// Reading a few columns again mends every row at once.
bool few(const Difference& difference, const Sheet& sheet) {
  return difference.ends.size() <= sheet.size() / 8;
}

}  // namespace

bool Atlas::set_policy(const Result<std::string>& file) {
  const bool changed = policy_.update(file);
  policy_changed_ = policy_changed_ || changed;
  return changed;
}

Lookout::Plan Atlas::plan_look(const std::vector<PKey>& partitions, map::End own) const {
  Lookout::Plan look{.closely = new_sm_ || policy_changed_ || wants_look() || !topology_};
  for (const PKey partition : partitions) {
    look.own_rows.push_back({partition, 0, Axis::row, own});
    const auto sheet = sheets_.find(partition);
    if (sheet == sheets_.end()) continue;
    for (size_t plane = 1; plane < plan_.samples.size(); ++plane) {
      look.other_rows.emplace_back(LineId{partition, plane, Axis::row, own}, plan_.samples[plane]);
    }
    if (const auto witness = sheet->second.witness()) look.other_rows.emplace_back(*witness, QosFields{});
  }
  return look;
}

void Atlas::take_sight(Sight sight, uint64_t prefix) {
  if (std::exchange(prefix_, prefix) != prefix) sheets_.clear();
  sight.new_sm = std::exchange(new_sm_, false) || sight.new_sm;
  const bool first = !topology_;
  const bool trunks_changed = topology_ && sight.topology && !sight.topology->same_trunks(*topology_);

  Upset how = follow_qos(sight);
  if (how == Upset::clear) upset(how);  // At once, since the sheets must have the plan's planes.
  const bool ports_changed = follow_ports(sight);
  if (!first) how = std::max(how, follow_routes(sight, ports_changed, trunks_changed));
  if (sight.sm_busy) how = std::max(how, aftershock_);
  if (how != Upset::none) {
    upset(how);
  } else if (scheduler_.now() - upset_at_ >= kRest) {
    aftershock_ = Upset::none;
  }

  if (auto puzzle = std::exchange(puzzle_, {})) sight.other_rows.push_back(std::move(*puzzle));
  for (const auto* rows : {&sight.own_rows, &sight.other_rows}) {
    for (const Reading& row : *rows) {
      // What has been withdrawn or doubted needs a row that was read after that.
      const auto sheet = sheets_.find(row.id.partition);
      if (sheet != sheets_.end() && sheet->second.holds(row.id) && !sheet->second.doubted(row.id)) {
        check_trusted(sheet->second, row);
      }
    }
  }
}

Atlas::Upset Atlas::follow_qos(const Sight& sight) {
  const bool changed = std::exchange(policy_changed_, false);
  const bool loaded = !changed && policy_.pending() && (sight.swept || sight.new_sm);
  if (loaded) policy_.loaded();
  const ProfilePlan plan = sight.features.qos ? policy_.plan() : ProfilePlan{};
  if (plan == plan_ && !(loaded && sight.features.qos)) return Upset::none;
  plan_ = plan;
  if (plan_.profiles.qos == map::Qos::unknown) {
    log_.warning(Topic::fabric,
                 "QoS is on, and the map answers no question with a service ID or QoS class: {}",
                 policy_.error());
  }
  if (!topology_) return Upset::none;
  changes_.add(Change::qos);
  log_.info(Topic::fabric, "QoS has changed; reading all paths again, for {} profiles", plan_.samples.size());
  return Upset::clear;
}

Sheet Atlas::open_sheet(PKey partition) {
  const std::optional<map::Content> last = shelf_.last(partition);
  if (last && last->prefix == prefix_ && last->profiles == plan_.profiles &&
      last->planes.size() == plan_.samples.size()) {
    log_.info(Topic::daemon, "partition {}: resuming from the files", partition);
    return Sheet{*last};
  }
  if (last && last->profiles.policy != plan_.profiles.policy) policy_.mark_pending();
  return Sheet{partition, plan_.samples.size()};
}

bool Atlas::follow_ports(Sight& sight) {
  if (!sight.topology) return false;  // Then the own rows are as they were, too.
  absl::flat_hash_set<Lid> changed;
  if (topology_) changed = sight.topology->ports_changed_since(*topology_);
  const bool first = !topology_;
  const Topology& topology = topology_.emplace(std::move(*sight.topology));
  const bool rewired = !changed.empty();

  std::map<PKey, Sheet> before = std::exchange(sheets_, {});
  size_t moved = 0;
  for (const Reading& row : sight.own_rows) {
    const PKey partition = row.id.partition;
    auto kept = before.extract(partition);
    Sheet& sheet =
        sheets_.emplace(partition, kept ? std::move(kept.mapped()) : open_sheet(partition)).first->second;
    const absl::flat_hash_set<Lid> members = sheet.set_ends(row, topology);
    if (first) continue;
    moved = std::max(moved, members.size());
    // A policy can pick ports by their partitions.
    if (sight.features.qos) changed.insert(members.begin(), members.end());
  }
  for (auto& [partition, sheet] : before) {
    log_.info(Topic::fabric, "partition {}: this port is no longer a full member", partition);
    const absl::flat_hash_set<Lid> members = sheet.set_ends({}, topology);
    if (sight.features.qos) changed.insert(members.begin(), members.end());
  }
  for (auto& [partition, sheet] : sheets_) sheet.withdraw_ports(changed);
  if (const size_t ports = std::max(moved, changed.size()); ports > 0) {
    changes_.add(Change::port);
    log_.verbose(Topic::fabric, "{} LIDs came, went or changed", ports);
  }
  return rewired;
}

Atlas::Upset Atlas::follow_routes(const Sight& sight, bool ports_changed, bool trunks_changed) {
  const bool sls_were_random = std::exchange(random_sls_, sight.random_sls);
  if (random_sls_ && !sls_were_random) {
    log_.info(Topic::fabric, "the SA picks among several SLs for a path; the map keeps one of them");
  }
  const auto because = [&](Change change, std::string_view what) {
    changes_.add(change);
    log_.info(Topic::fabric, "{}; checking the paths of each leaf switch", what);
    return Upset::doubt;
  };
  if (sight.new_sm) return because(Change::sm, "there is a new SM");
  if (trunks_changed) return because(Change::trunk, "a link between switches has changed");
  if (sls_were_random && !random_sls_) return Upset::clear;
  if (!ports_changed && !sight.swept) return Upset::none;
  // The SM may have laid other routes, of which it tells nobody. On most fabrics all routes are alike.
  const bool routes_matter =
      topology_.value().mixed_trunks() ||
      std::ranges::any_of(sheets_, [](const auto& each) { return each.second.sls_vary(); });
  return routes_matter ? because(Change::sweep, "the SM may have changed routes") : Upset::none;
}

void Atlas::upset(Upset how) {
  if (random_sls_) how = Upset::clear;  // No reading could tell whether an SL still holds.
  for (auto& [partition, sheet] : sheets_) {
    if (how == Upset::clear) {
      sheet.clear(plan_.samples.size());
    } else {
      sheet.doubt_all();
    }
  }
  aftershock_ = std::max(aftershock_, how);
  upset_at_ = scheduler_.now();
}

std::optional<Task> Atlas::next_task() {
  std::optional<Task> best;
  const auto rank = [](const Task& task) { return std::tuple{task.need, task.last_read, task.line.plane}; };
  for (auto& [partition, sheet] : sheets_) {
    const std::optional<Task> task = sheet.next_task(scheduler_.now());
    if (task && (!best || rank(*task) < rank(*best))) best = task;
  }
  return best;
}

void Atlas::take_failure(const LineId& line) {
  sheets_.at(line.partition).put_off(line, scheduler_.now() + kRetryAfterFailure);
}

void Atlas::take_reading(Reading reading) {
  Sheet& sheet = sheets_.at(reading.id.partition);
  if (!sheet.holds(reading.id)) return store(sheet, reading);
  if (sheet.doubted(reading.id)) return check_doubted(sheet, reading);
  if (!sheet.compare(reading, random_sls_).any()) return sheet.renew(reading.id, scheduler_.now());
  puzzle_ = std::move(reading);
}

void Atlas::store(Sheet& sheet, const Reading& reading) {
  if (sheet.store(reading, scheduler_.now())) return;
  sheet.put_off(reading.id, scheduler_.now() + kRetryWithoutRoom);
  log_.warning(Topic::fabric,
               "partition {}: the paths differ too much for a map to hold all; those of {} are left out",
               reading.id.partition, reading.id.end.guid);
}

void Atlas::check_doubted(Sheet& sheet, const Reading& row) {
  const Difference difference = sheet.compare(row, random_sls_);
  // A port whose path to itself has changed may have changed alone, and cannot speak for others.
  if (!difference.loopback) {
    const bool they_stand = few(difference, sheet);
    if (they_stand) sheet.withdraw_ends(difference.ends);
    sheet.settle_alike(row.id, they_stand, topology_.value());
    if (they_stand) return sheet.renew(row.id, scheduler_.now());
  }
  store(sheet, row);
}

// The look has withdrawn all that has a known cause. The row may be older than the look, so it is not stored.
void Atlas::check_trusted(Sheet& sheet, const Reading& row) {
  const Difference difference = sheet.compare(row, random_sls_);
  if (!difference.any()) return sheet.renew(row.id, scheduler_.now());
  changes_.add(Change::unexplained);
  log_.info(Topic::fabric, "partition {}: {} paths from {} differ for no known cause; reading them again",
            row.id.partition, difference.ends.size() + (difference.loopback ? 1 : 0), row.id.end.guid);
  if (few(difference, sheet)) {
    sheet.withdraw_ends(difference.ends);
  } else {
    sheet.withdraw_class(row.id);
  }
  if (difference.loopback) sheet.withdraw_ports({row.id.end.lid});
  if (difference.altered || !few(difference, sheet)) upset(Upset::doubt);
}

}  // namespace acmd::publisher
