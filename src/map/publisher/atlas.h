// The sheets of all partitions, and the rules for what each change withdraws from them.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <string_view>

#include "base/counters.h"
#include "base/log.h"
#include "map/publisher/lookout.h"
#include "map/publisher/policy_watch.h"
#include "map/publisher/sheet.h"
#include "map/publisher/shelf.h"

namespace acmd::publisher {

enum class Change : uint8_t { port, trunk, sm, sweep, qos, unexplained };
constexpr auto names(Change) {
  return std::to_array<std::string_view>({"port", "trunk", "sm", "sweep", "qos", "unexplained"});
}

class Atlas {
 public:
  Atlas(const Scheduler& scheduler, Log& log, Shelf& shelf)
      : scheduler_(scheduler), log_(log), shelf_(shelf), policy_(log) {}

  // Before each look. Returns whether the file has changed.
  bool set_policy(const Result<std::string>& file);
  // A new SM, or the port was away.
  void distrust_sm() { new_sm_ = true; }
  Lookout::Plan plan_look(const std::vector<PKey>& partitions, map::End own) const;
  // Afterwards nothing is left that the look has shown to be wrong.
  void take_sight(Sight sight, uint64_t prefix);

  std::optional<Task> next_task();
  const QosFields& fields(const LineId& line) const { return plan_.samples[line.plane]; }
  // For a task, with no look since it was chosen.
  void take_reading(Reading reading);
  void take_failure(const LineId& line);
  // A row differs, and only a look can tell why.
  bool wants_look() const { return puzzle_.has_value(); }

  std::map<PKey, Sheet>& sheets() { return sheets_; }
  const std::map<PKey, Sheet>& sheets() const { return sheets_; }
  const map::Profiles& profiles() const { return plan_.profiles; }
  const Counters<Change>& changes() const { return changes_; }

 private:
  // What a change does to all rows.
  enum class Upset : uint8_t { none, doubt, clear };

  Upset follow_qos(const Sight& sight);
  bool follow_ports(Sight& sight);
  Upset follow_routes(const Sight& sight, bool ports_changed, bool trunks_changed);
  Sheet open_sheet(PKey partition);
  void upset(Upset how);
  void store(Sheet& sheet, const Reading& reading);
  void check_doubted(Sheet& sheet, const Reading& row);
  void check_trusted(Sheet& sheet, const Reading& row);

  const Scheduler& scheduler_;
  Log& log_;
  Shelf& shelf_;
  PolicyWatch policy_;
  bool policy_changed_ = false;
  bool new_sm_ = false;
  bool random_sls_ = false;
  uint64_t prefix_ = 0;
  ProfilePlan plan_;
  std::optional<Topology> topology_;
  std::map<PKey, Sheet> sheets_;
  std::optional<Reading> puzzle_;
  // The SM may not be done with what caused the last upset.
  Upset aftershock_ = Upset::none;
  TimePoint upset_at_;
  Counters<Change> changes_;
};

}  // namespace acmd::publisher
