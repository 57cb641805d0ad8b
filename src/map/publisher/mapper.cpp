#include "map/publisher/mapper.h"

#include <algorithm>

namespace acmd::publisher {
namespace {

// While the SM does not sweep, the tables are read again at a hundredth of the SA's time, within these
// limits.
constexpr int kRestPerCost = 100;
constexpr Duration kLeastRest = 10s;
constexpr Duration kLongestRest = 2min;

// The forwarding tables that one round may read, and how long it goes on with rows. The head waits for both.
constexpr Duration kMostRoutesCost = 600ms;
constexpr Duration kMostRowTime = 1s;
constexpr size_t kRowRequestsAtOnce = 24;

// Between two random pairs from the largest partition, and between two from any.
constexpr Duration kSampleSpacing = 250ms;
// Enough to find, all but surely, an SL that 3% of the pairs have.
constexpr size_t kPairsAcrossLeaves = 256;
constexpr size_t kMostSlowCables = 20;

void append(Queries& queries, Queries more) { std::ranges::move(more, std::back_inserter(queries)); }

}  // namespace

Mapper::Mapper(Scheduler& scheduler, Log& log, const SaReader& reader, const Settings& settings)
    : scheduler_(scheduler),
      log_(log),
      reader_(reader),
      settings_(settings),
      tables_(scheduler, settings.limits) {}

bool Mapper::refresh_due(Activity activity) const {
  // An SM can restart between two polls, end at the same count of packets, and have laid other routes.
  const bool routes_matter = routes_ && routes_->any_slow_trunk();
  const Duration least = sm_was_active_ || routes_matter ? Duration{} : kLeastRest;
  const Duration rest = std::clamp<Duration>(kRestPerCost * refresh_cost_, least, kLongestRest);
  return activity >= Activity::sweep || doubts_ || !model_ || scheduler_.now() - refreshed_ >= rest;
}

void Mapper::forget_paths() {
  partitions_.clear();
  types_ = {};
  sa_ = {.has_key = settings_.has_key,
         .groups_unknown = !qos_.policy || (qos_.policy->depends_on_pkeys() && !settings_.has_key)};
  survey_sls_ = true;
}

void Mapper::begin(const PortInfo& port, Activity activity, bool mid_sweep, const QosPlan& qos) {
  const bool running = hashes_.has_value();
  if (port.gid.prefix != port_.gid.prefix) activity = Activity::new_sm;
  port_ = port;
  if (activity == Activity::new_sm) {
    if (running) {
      changes_.add(Change::sm);
      log_.info(Topic::fabric, "there is a new SM; reading all tables again");
    }
    routes_.reset();
    model_.reset();
    hashes_.reset();
    tables_.forget_all();
  }
  const bool new_qos = qos != qos_;
  if (new_qos && running) {
    changes_.add(Change::qos);
    log_.info(Topic::fabric, "QoS has changed; there are now {} profiles", qos.profiles.samples.size());
  }
  if (new_qos || activity == Activity::new_sm) {
    qos_ = qos;
    forget_paths();
    activity = std::max(activity, Activity::sweep);
  }
  if (activity == Activity::sweep && running) changes_.add(Change::sweep);
  swept_ = swept_ || activity >= Activity::sweep;
  sm_was_active_ = sm_was_active_ || activity != Activity::none;
  ports_touched_ = ports_touched_ || activity >= Activity::light;

  began_ = scheduler_.now();
  routes_cost_ = {};
  read_much_ = refreshing_ = refresh_due(activity);
  stage_ = refreshing_ ? Stage::tables : Stage::routes;
  if (!refreshing_) return;
  routes_.reset();
  model_.reset();
  if (swept_ || doubts_ || !routes_took_long_) {
    tables_.forget_routes();
    routes_took_long_ = false;
  }
  refreshed_ = began_;
  refresh_cost_ = -reader_.spent();
  sm_was_active_ = doubts_ = false;
  ports_touched_ = mid_sweep;
  tables_.begin_refresh({.pkeys = settings_.has_key,
                         .fresh_pkeys = qos_.policy && qos_.policy->depends_on_pkeys(),
                         .mid_sweep = mid_sweep,
                         .sm_lid = port.sm_lid});
}

Queries Mapper::next() {
  Queries queries;
  while (queries.empty() && stage_ != Stage::done) queries = step();
  return queries;
}

// A stage lasts until it has nothing to ask, or else for one step.
Queries Mapper::step() {
  Queries queries;
  bool repeats = false;
  switch (stage_) {
    case Stage::tables:
      queries = tables_.next();
      if (queries.empty()) refresh_cost_ += reader_.spent();
      repeats = true;
      break;
    case Stage::routes:
      queries = follow_routes();
      if (tables_.doubt_recabled()) doubts_ = read_much_ = true;
      if (queries.empty() && stale_matrices_) build_matrices();
      repeats = true;
      break;
    case Stage::samples: queries = ask_for_samples(); break;
    case Stage::judgement: judge(); break;
    case Stage::rows:
      queries = read_rows();
      repeats = true;
      break;
    case Stage::row_checks: queries = from_each(&PartitionPaths::check_rows); break;
    case Stage::row_rechecks: queries = from_each(&PartitionPaths::recheck_rows); break;
    case Stage::row_judgement: judge_rows(); break;
    case Stage::done: return {};
  }
  if (queries.empty() || !repeats) stage_ = static_cast<Stage>(static_cast<uint8_t>(stage_) + 1);
  return queries;
}

std::string_view Mapper::stage() const {
  if (stage_ == Stage::tables) return tables_.step();
  return stage_ == Stage::routes ? "the routes behind slow cables" : "paths";
}

void Mapper::build_model() {
  const FabricModel& model = model_.emplace(tables_.tables(), port_.sm_lid);
  if (hashes_ && hashes_->first != model.ports_hash()) {
    changes_.add(Change::port);
    log_.verbose(Topic::fabric, "ports came, went or changed; there are now {}", model.ports().size());
  }
  if (hashes_ && hashes_->second != model.trunks_hash()) {
    changes_.add(Change::trunk);
    log_.info(Topic::fabric, "a link between switches has changed");
    survey_sls_ = true;
  }
  hashes_ = {model.ports_hash(), model.trunks_hash()};
}

Queries Mapper::follow_routes() {
  if (!routes_) {
    build_model();
    routes_.emplace(tables_.tables(), model_.value());
    stale_matrices_ = true;
  }
  Queries queries = tables_.read_routes(routes_->lacking(), kMostRoutesCost - routes_cost_,
                                        std::min(reader_.spare(), kMostRoutesCost - routes_cost_));
  if (queries.empty()) return {};
  for (const Query& query : queries) {
    routes_cost_ += query.expected.time();
    refresh_cost_ += query.expected.time();
  }
  routes_took_long_ = routes_took_long_ || !refreshing_;
  read_much_ = true;
  routes_.reset();
  return queries;
}

std::map<PKey, std::vector<Member>> Mapper::find_members() {
  std::map<PKey, std::vector<Member>> members;
  std::map<PKey, std::string> unmapped;
  const std::vector<EndPort>& ports = model_.value().ports();
  const bool full_member = std::ranges::count(port_.pkeys, kDefaultPKey) > 0;
  for (uint32_t i = 0; i < ports.size(); ++i) {
    // OpenSM makes every port a member of the default partition.
    if (!settings_.has_key && full_member) members[kDefaultPKey].push_back({i, true});
    for (const auto& [block, pkey] : ports[i].node->pkeys) {
      std::vector<Member>& list = members[pkey.full()];
      if (list.empty() || list.back().port != i) list.push_back({i});
      list.back().full = list.back().full || pkey.is_full();
    }
  }
  const auto wanted = [this](PKey partition) {
    return settings_.partitions.empty() || std::ranges::any_of(settings_.partitions, [&](PKey each) {
             return each.same_partition(partition);
           });
  };
  std::erase_if(members, [&](const auto& each) { return !wanted(each.first); });
  for (const std::vector<PKey>* known : {&std::as_const(port_).pkeys, &settings_.partitions}) {
    for (const PKey pkey : *known) {
      if (!pkey || !wanted(pkey) || members.contains(pkey.full())) continue;
      const std::string& why = unmapped[pkey.full()] =
          settings_.has_key ? "the SA shows no member of it"
                            : "the SA shows its members only for the SA key (--sa-key-file)";
      if (!unmapped_.contains(pkey.full()))
        log_.warning(Topic::fabric, "partition {} has no map: {}", pkey.full(), why);
    }
  }
  unmapped_ = std::move(unmapped);
  return members;
}

void Mapper::build_matrices() {
  const std::map<PKey, std::vector<Member>> members = find_members();
  std::erase_if(partitions_, [&](const auto& each) { return !members.contains(each.first); });
  const std::vector<uint32_t> types =
      types_.of(model_.value(), port_.sm_lid, qos_.policy.value_or(Policy{}).groups);
  const PathMatrix::Fabric fabric{model_.value(), routes_.value(), types};
  for (const auto& [pkey, list] : members) {
    PartitionPaths& paths =
        partitions_.try_emplace(pkey, scheduler_, sa_, port_.gid.prefix, pkey, qos_.profiles).first->second;
    paths.set_matrix({fabric, list, qos_.profiles.samples.size(), scheduler_}, !swept_);
  }
  slow_cables_ = routes_.value().slow_cables(kMostSlowCables);
  swept_ = stale_matrices_ = false;
}

Queries Mapper::ask_for_samples() {
  Queries queries;
  if (partitions_.empty()) return queries;
  const auto pairs = static_cast<size_t>(settings_.interval / kSampleSpacing);
  const auto largest =
      std::ranges::max_element(partitions_, {}, [](const auto& each) { return each.second.size(); });
  const auto drawn =
      std::next(partitions_.begin(), static_cast<ptrdiff_t>(scheduler_.random() % partitions_.size()));
  for (auto each = partitions_.begin(); each != partitions_.end(); ++each) {
    const size_t halves = (each == largest ? 1U : 0U) + (each == drawn ? 1U : 0U);
    append(queries, each->second.ask_for_samples(
                        {.each_class = refreshing_,
                         .across_leaves = survey_sls_ && each == largest ? kPairsAcrossLeaves : 0,
                         .at_random = halves * pairs}));
  }
  return queries;
}

void Mapper::judge() {
  survey_sls_ = false;
  const bool known = sa_.sls_depend_on_pair;
  sa_.sls_in_doubt = sa_.sls_depend_on_pair = settings_.engine_chooses_sls;
  for (auto& [pkey, paths] : partitions_) {
    for (const Lid lid : paths.judge(/*any_sl=*/known)) {
      tables_.doubt(lid);
      doubts_ = read_much_ = true;
    }
  }
  if (doubts_ && !refreshing_) {
    changes_.add(Change::unexplained);
    log_.info(Topic::fabric, "the SA contradicts the map; the paths of that class are withdrawn");
  }
  if (sa_.sls_depend_on_pair && !known)
    log_.info(Topic::fabric, "the SL depends on the pair; reading each path from the SA");
}

Queries Mapper::read_rows() {
  const bool has_time = scheduler_.now() - began_ < kMostRowTime && reader_.spare() > Duration{};
  Queries queries;
  for (auto& [pkey, paths] : partitions_)
    append(queries, paths.read_rows(has_time ? kRowRequestsAtOnce - queries.size() : 0));
  read_much_ = read_much_ || !queries.empty();
  return queries;
}

Queries Mapper::from_each(Queries (PartitionPaths::*ask)()) {
  Queries queries;
  for (auto& [pkey, paths] : partitions_) append(queries, (paths.*ask)());
  return queries;
}

void Mapper::judge_rows() {
  const bool known = sa_.random_sls;
  for (auto& [pkey, paths] : partitions_) {
    if (!paths.judge_rows()) continue;
    doubts_ = swept_ = read_much_ = true;
    changes_.add(Change::unexplained);
    log_.info(Topic::fabric, "partition {}: paths differ for no known cause; reading them again", pkey);
  }
  if (sa_.random_sls && !known)
    log_.info(Topic::fabric, "the SA picks among several SLs for a path; the map keeps one of them");
}

bool Mapper::unsettled() const {
  return doubts_ ||
         std::ranges::any_of(partitions_, [](const auto& each) { return each.second.unsettled(); });
}

}  // namespace acmd::publisher
