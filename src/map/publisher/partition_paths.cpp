#include "map/publisher/partition_paths.h"

#include <algorithm>

namespace acmd::publisher {
namespace {

using State = ClassRecord::State;

constexpr size_t kSamplesToConfirm = 3;
constexpr size_t kRowChecks = 16;
// An SA that picks between two SLs gives the same one so often in a row once in 65,536 tries.
constexpr size_t kTriesForAnSl = 16;

bool same_but_for_sl(const Sample& one, const Sample& other) {
  if (!one.path || !other.path) return one.path == other.path;
  map::Traits traits = *one.path;
  traits.sl = other.path->sl;
  return traits == *other.path;
}

}  // namespace

PartitionPaths::PartitionPaths(Scheduler& scheduler, SaTraits& sa, uint64_t prefix, PKey partition,
                               ProfilePlan plan)
    : scheduler_(scheduler), sa_(sa), prefix_(prefix), partition_(partition), plan_(std::move(plan)) {
  drop_rows();
}

void PartitionPaths::drop_rows() {
  rows_.clear();
  for (size_t profile = 0; profile < plan_.samples.size(); ++profile)
    rows_.emplace_back(matrix_, questions(profile));
  changed_ = true;
}

void PartitionPaths::set_matrix(PathMatrix matrix, bool keep_rows) {
  if (!keep_rows || !matrix.same_pairs(matrix_)) drop_rows();
  matrix_ = std::move(matrix);
  changed_ = true;
  std::map<ClassId, ClassRecord> before = std::exchange(records_, {});
  for (size_t profile = 0; profile < plan_.samples.size(); ++profile) {
    for (const PathClass& each : matrix_.classes())
      records_[{profile, each}] = std::move(before[{profile, each}]);
  }
  // A class that is gone may come back.
  std::erase_if(before, [](const auto& each) { return each.second.state() != State::disputed; });
  records_.merge(before);
}

const ClassRecord& PartitionPaths::record(size_t profile, size_t number) const {
  return records_.at({profile, matrix_.classes()[number - 1]});
}

bool PartitionPaths::trusted(const ClassRecord& record) const {
  return record.state() == State::confirmed && !sa_.sls_in_doubt && !sa_.groups_unknown;
}

void PartitionPaths::ask_for(Queries& queries, size_t profile, Pair pair) {
  const ClassNumber number = matrix_.class_of(pair);
  if (number == PathMatrix::kNoPath || number == PathMatrix::kUnknown) return;
  const ClassId id{profile, matrix_.classes()[number - 1U]};
  queries.push_back(
      questions(profile).pair(matrix_.ends()[pair.from], matrix_.ends()[pair.to],
                              [this, id](const Sample& sample) { samples_[id].push_back(sample); }));
}

Queries PartitionPaths::ask_for_samples(const Sampling& sampling) {
  samples_.clear();
  mismatch_.reset();
  Queries queries;
  if (matrix_.sources().empty() || sa_.groups_unknown) return queries;
  for (size_t profile = 0; profile < plan_.samples.size(); ++profile) {
    for (size_t number = 1; number <= matrix_.classes().size(); ++number) {
      const ClassRecord& known = record(profile, number);
      const bool settled = known.state() == State::confirmed || known.state() == State::disputed;
      if (settled && !sampling.each_class) continue;
      for (const Sample& suspect : known.suspects()) {
        const auto from = matrix_.find(suspect.from);
        const auto to = matrix_.find(suspect.to);
        if (from && to) ask_for(queries, profile, {*from, *to});
      }
      std::set<Pair> pairs;
      for (size_t i = 0; i < (settled ? 1 : kSamplesToConfirm); ++i)
        pairs.insert(matrix_.draw(static_cast<ClassNumber>(number), scheduler_));
      for (const Pair pair : pairs) ask_for(queries, profile, pair);
    }
  }

  // OpenSM logs most questions that have no answer, so those are not asked without a cause.
  const auto ask_if_answered = [&](size_t profile, Pair pair) {
    const ClassNumber number = matrix_.class_of(pair);
    if (number == PathMatrix::kNoPath || number == PathMatrix::kUnknown || has_limited_members_) return;
    const ClassRecord& known = record(profile, number);
    if (known.state() == State::open || known.path()) ask_for(queries, profile, pair);
  };
  if (sampling.across_leaves > 0) {
    for (const Pair pair : matrix_.draw_across_leaves(sampling.across_leaves, scheduler_))
      ask_if_answered(0, pair);
  }
  for (size_t i = 0; i < sampling.at_random; ++i) {
    const size_t profile = scheduler_.random() % plan_.samples.size();
    ask_if_answered(profile, matrix_.draw(scheduler_));
  }
  return queries;
}

std::set<Lid> PartitionPaths::judge(bool any_sl) {
  std::set<Lid> doubted;
  for (auto& [id, samples] : std::exchange(samples_, {})) {
    ClassRecord& known = records_.at(id);
    const auto pathless = [](const Sample& sample) { return !sample.path; };
    // Without the key all ports count as full members. A host that is not one knows it, and takes no answer.
    if (!sa_.has_key && std::ranges::any_of(samples, pathless) &&
        (known.path() || !std::ranges::all_of(samples, pathless))) {
      has_limited_members_ = true;
      std::erase_if(samples, pathless);
      if (samples.empty()) continue;
    }
    const State before = known.state();
    const Sample usual{.path = before == State::open ? samples.front().path : known.path()};
    const bool explained = any_sl && std::ranges::all_of(samples, [&](const Sample& each) {
                             return same_but_for_sl(each, usual);
                           });
    if (known.note(samples, id.second.bottleneck, scheduler_.now()) && !explained) {
      for (const Sample& suspect : known.suspects()) {
        for (const map::End end : {suspect.from, suspect.to})
          doubted.insert(matrix_.places()[matrix_.find(end).value()].base);
      }
    }
    changed_ = changed_ || known.state() != before;
  }
  for (const auto& [id, known] : records_) {
    sa_.sls_in_doubt = sa_.sls_in_doubt || known.sls_differ();
    sa_.sls_depend_on_pair =
        sa_.sls_depend_on_pair || (known.sls_differ() && known.state() == State::disputed);
  }
  return doubted;
}

void PartitionPaths::choose_rows() {
  sources_to_read_.assign(plan_.samples.size(), {});
  Duration cost{};
  for (size_t profile = 0; profile < plan_.samples.size(); ++profile) {
    std::vector<bool> wanted(matrix_.classes().size() + 1);
    for (size_t number = 1; number < wanted.size(); ++number) {
      wanted[number] =
          sa_.groups_unknown || sa_.sls_depend_on_pair || record(profile, number).state() == State::disputed;
    }
    if (std::ranges::count(wanted, true) == 0) continue;
    const auto is_wanted = [&](ClassNumber number) { return number < wanted.size() && wanted[number]; };
    std::vector<bool> rows(matrix_.height());
    for (size_t row = 0; row < rows.size(); ++row) {
      rows[row] = std::ranges::any_of(
          std::span{matrix_.cells()}.subspan(row * matrix_.width(), matrix_.width()), is_wanted);
    }
    for (const uint32_t source : matrix_.sources()) {
      const PathMatrix::Place& place = matrix_.places()[source];
      if (rows[place.row - 1U] || is_wanted(place.loopback)) sources_to_read_[profile].push_back(source);
    }
    cost += rows_[profile].cost(sources_to_read_[profile]);
  }
  too_many_rows_ =
      cost > Duration{} && (cost > SaRows::kMostWork || size() >= map::kHeldBack || has_limited_members_);
  if (too_many_rows_) sources_to_read_.assign(plan_.samples.size(), {});
}

Queries PartitionPaths::read_rows(size_t most) {
  if (std::exchange(was_in_doubt_, sa_.sls_in_doubt) != sa_.sls_in_doubt) changed_ = true;
  choose_rows();
  for (size_t profile = 0; profile < rows_.size(); ++profile) {
    Queries queries = rows_[profile].read(sources_to_read_[profile], most);
    if (queries.empty()) continue;
    changed_ = true;
    return queries;
  }
  return {};
}

Queries PartitionPaths::check_rows() {
  Queries queries;
  for (size_t i = 0; i < kRowChecks && !matrix_.sources().empty(); ++i) {
    const size_t profile = scheduler_.random() % rows_.size();
    const std::optional<Sample> held = rows_[profile].sample(matrix_.draw(scheduler_));
    if (!held || !held->path) continue;
    queries.push_back(
        questions(profile).pair(held->from, held->to, [this, profile, expected = *held](const Sample& said) {
          if (said.path == expected.path || (sa_.random_sls && same_but_for_sl(said, expected))) return;
          mismatch_ = {profile, expected, {said}};
        }));
  }
  return queries;
}

Queries PartitionPaths::recheck_rows() {
  Queries queries;
  while (mismatch_ && same_but_for_sl(mismatch_->held, mismatch_->said.front()) &&
         queries.size() < kTriesForAnSl) {
    queries.push_back(questions(mismatch_->profile)
                          .pair(mismatch_->held.from, mismatch_->held.to,
                                [this](const Sample& said) { mismatch_.value().said.push_back(said); }));
  }
  return queries;
}

bool PartitionPaths::judge_rows() {
  const std::optional<Mismatch> mismatch = std::exchange(mismatch_, {});
  if (!mismatch) return false;
  const auto other_sl = [&](const Sample& said) {
    return said.path != mismatch->said.front().path && same_but_for_sl(said, mismatch->held);
  };
  if (std::ranges::any_of(mismatch->said, other_sl)) {
    sa_.random_sls = true;
    return false;
  }
  drop_rows();
  return true;
}

bool PartitionPaths::unsettled() const {
  return !sa_.groups_unknown && !matrix_.sources().empty() &&
         std::ranges::any_of(records_, [](const auto& each) {
           return each.second.state() == State::open || each.second.state() == State::contested;
         });
}

std::string PartitionPaths::problem() const {
  if (has_limited_members_)
    return "it has limited members, who get no answers without the SA key (--sa-key-file)";
  if (!too_many_rows_) return {};
  return fmt::format("{}, and it is too large to read path by path",
                     sa_.groups_unknown       ? "the QoS policy's groups of ports are not known"
                     : sa_.sls_depend_on_pair ? "the SL depends on the pair"
                                              : "the SA's paths do not follow from its tables");
}

map::QosProfileTable PartitionPaths::table(size_t profile, double& rows, bool& whole) const {
  map::QosProfileTable table{.height = matrix_.height(), .width = matrix_.width()};
  // By class. Empty for one that is withheld.
  std::vector<std::optional<map::Cell>> cells{map::Cell{0}};
  for (size_t number = 1; number <= matrix_.classes().size(); ++number) {
    const ClassRecord& known = record(profile, number);
    cells.push_back(trusted(known) ? std::optional{cell_for(table.traits, known.path())} : std::nullopt);
  }
  const auto cell_of = [&](ClassNumber number) {
    return number < cells.size() ? cells[number] : std::nullopt;
  };

  std::vector<size_t> column_sizes(table.width + 1U);
  for (const PathMatrix::Place& place : matrix_.places()) {
    table.source_classes.push_back(place.row);
    table.destination_classes.push_back(place.column);
    table.loopback.push_back(cell_of(place.loopback).value_or(0));
    ++column_sizes[place.column];
  }
  std::vector<size_t> known_ends(table.height);
  for (size_t i = 0; i < matrix_.cells().size(); ++i) {
    const std::optional<map::Cell> cell = cell_of(matrix_.cells()[i]);
    table.cells.push_back(cell.value_or(0));
    if (cell) known_ends[i / table.width] += column_sizes[i % table.width + 1];
  }
  rows_[profile].write_over(table);

  for (const uint32_t source : matrix_.sources()) {
    const PathMatrix::Place& place = matrix_.places()[source];
    size_t known = rows_[profile].has(source) ? size() : known_ends[place.row - 1U];
    // Its path to itself is what tells a host that the row is a full member's.
    if (!rows_[profile].has(source) && !cell_of(place.loopback)) {
      table.source_classes[source] = 0;
      known = 0;
    }
    rows += static_cast<double>(known) / static_cast<double>(size());
    whole = whole && known == size();
  }
  return table;
}

map::Content PartitionPaths::content(Progress& progress) const {
  map::Content content{partition_, prefix_, matrix_.ends(), plan_.profiles};
  double rows = 0;
  progress = {.rows_wanted = matrix_.sources().size() * plan_.samples.size(), .whole = true};
  for (size_t profile = 0; profile < plan_.samples.size(); ++profile)
    content.tables.push_back(table(profile, rows, progress.whole));
  progress.rows = static_cast<size_t>(rows);
  return content;
}

}  // namespace acmd::publisher
