// The work of one round: it reads the tables, computes each partition's classes, and has the SA confirm them.
#pragma once

#include <array>
#include <map>
#include <memory>
#include <optional>
#include <string_view>

#include "base/counters.h"
#include "base/log.h"
#include "map/publisher/change_detector.h"
#include "map/publisher/partition_paths.h"

namespace acmd::publisher {

struct Settings {
  double share = 0.25;     // The most that it takes of the SA's time.
  Duration interval = 1s;  // From the beginning of one round to that of the next.
  // Whether its requests carry the SA key. Without that, it can map only the default partition.
  bool has_key = false;
  // The SM is known to have a routing engine that chooses SLs. Otherwise random pairs have to show that.
  bool engine_chooses_sls = false;
  std::vector<PKey> partitions;  // Empty for all.
  TableLimits limits;
};

enum class Change : uint8_t { port, trunk, sm, sweep, qos, unexplained };
constexpr auto names(Change) {
  return std::to_array<std::string_view>({"port", "trunk", "sm", "sweep", "qos", "unexplained"});
}

// What the QoS policy tells apart, as far as it is known.
struct QosPlan {
  bool operator==(const QosPlan&) const = default;

  ProfilePlan profiles;
  std::optional<Policy> policy{std::in_place};
};

class Mapper {
 public:
  Mapper(Scheduler& scheduler, Log& log, const SaReader& reader, const Settings& settings);

  // `activity` is all since the last round that was completed.
  void begin(const PortInfo& port, Activity activity, bool mid_sweep, const QosPlan& qos);
  // What to ask next. Empty once the round is done.
  Queries next();
  // Whether the round has read more than a few paths, so that a sweep may have overtaken it.
  bool read_much() const { return read_much_; }
  // None has.
  void on_sm_at_rest() { tables_.on_sm_at_rest(); }
  // Whether the SA has contradicted the tables, which the next round will read again.
  bool has_doubts() const { return doubts_; }
  // Whether the tables have all that the SM has done to any port, its P_Keys and alias GUIDs included.
  bool ports_current() const { return tables_.whole() && !ports_touched_ && !doubts_; }
  // Whether the next round should come soon.
  bool unsettled() const;

  std::map<PKey, PartitionPaths>& partitions() { return partitions_; }
  const std::map<PKey, PartitionPaths>& partitions() const { return partitions_; }
  // Those that it knows of and has no map for, each with the reason.
  const std::map<PKey, std::string>& unmapped() const { return unmapped_; }
  const TableReader& tables() const { return tables_; }
  const std::vector<SlowCable>& slow_cables() const { return slow_cables_; }
  const Counters<Change>& changes() const { return changes_; }
  bool random_sls() const { return sa_.random_sls; }
  // What it is doing, for a person.
  std::string_view stage() const;

 private:
  enum class Stage : uint8_t {
    tables,
    routes,
    samples,
    judgement,
    rows,
    row_checks,
    row_rechecks,
    row_judgement,
    done
  };

  bool refresh_due(Activity activity) const;
  void forget_paths();
  Queries step();
  void build_model();
  Queries follow_routes();
  std::map<PKey, std::vector<Member>> find_members();
  void build_matrices();
  Queries ask_for_samples();
  void judge();
  Queries read_rows();
  void judge_rows();
  Queries from_each(Queries (PartitionPaths::*ask)());

  Scheduler& scheduler_;
  Log& log_;
  const SaReader& reader_;
  const Settings& settings_;
  TableReader tables_;
  std::optional<FabricModel> model_;
  std::optional<Routes> routes_;
  PortTypes types_;
  QosPlan qos_;
  PortInfo port_;
  SaTraits sa_;
  std::map<PKey, PartitionPaths> partitions_;
  std::map<PKey, std::string> unmapped_;
  std::vector<SlowCable> slow_cables_;
  Counters<Change> changes_;
  std::optional<std::pair<size_t, size_t>> hashes_;  // Of the last model's ports and trunks.

  // Of this round.
  Stage stage_ = Stage::done;
  TimePoint began_;
  Duration routes_cost_{};
  bool refreshing_ = false;
  bool read_much_ = false;

  // These last until a round has dealt with them.
  bool swept_ = false;
  bool sm_was_active_ = false;
  bool ports_touched_ = false;
  bool doubts_ = false;
  bool stale_matrices_ = false;
  bool survey_sls_ = true;

  TimePoint refreshed_;
  Duration refresh_cost_{};        // With the forwarding tables that later rounds have read.
  bool routes_took_long_ = false;  // More than one round.
};

}  // namespace acmd::publisher
