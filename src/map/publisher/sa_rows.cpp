#include "map/publisher/sa_rows.h"

#include <algorithm>

namespace acmd::publisher {
namespace {

constexpr uint8_t kMostPathsOfPair = 127;

// Whatever the map could not give back as it came counts as no path.
Sample sample_of(const PathQuestions& questions, const PathRecord& record) {
  Sample sample{{record.sgid.guid, record.slid}, {record.dgid.guid, record.dlid}};
  if (record.sgid.prefix == questions.prefix && record.dgid.prefix == questions.prefix &&
      record.pkey.same_partition(questions.partition) && record.reversible && !record.raw_traffic) {
    sample.path = map::Traits::of(record);
  }
  return sample;
}

}  // namespace

Query PathQuestions::pair(map::End from, map::End to, std::function<void(const Sample&)> take) const {
  const PathQuery query{.sgid = {prefix, from.guid},
                        .dgid = {prefix, to.guid},
                        .dlid = to.lid,
                        .pkey = partition,
                        .path_count = 1};
  return {path_request(SaMethod::get, query, fields),
          {.records = 1, .stride = PathRecord::kSize},
          [questions = *this, from, to, take = std::move(take)](const SaMessage& message) -> Result<> {
            const SaStatus status = message.header.status;
            if (status != SaStatus::ok && status != SaStatus::no_records && status != SaStatus::invalid_gid &&
                status != SaStatus::request_invalid) {
              return fail("the SA refuses a path with {}", describe(status));
            }
            const Sample said =
                status == SaStatus::ok ? sample_of(questions, PathRecord::load(message.payload)) : Sample{};
            take(said.from == from && said.to == to ? said : Sample{from, to});
            return {};
          }};
}

Query PathQuestions::row(map::End from, size_t ends,
                         std::function<void(std::span<const Sample>)> take) const {
  const PathQuery query{
      .sgid = {prefix, from.guid}, .slid = from.lid, .pkey = partition, .path_count = kMostPathsOfPair};
  return {path_request(SaMethod::get_table, query, fields),
          {.records = ends, .stride = PathRecord::kSize},
          [questions = *this, from, take = std::move(take)](const SaMessage& message) {
            return records_of(message, PathRecord::kSize).map([&](const std::vector<Bytes>& records) {
              std::vector<Sample> samples;
              for (const Bytes record : records) {
                const Sample sample = sample_of(questions, PathRecord::load(record));
                if (sample.from == from && sample.path) samples.push_back(sample);
              }
              take(samples);
            });
          }};
}

map::Cell cell_for(std::vector<map::Traits>& traits, const std::optional<map::Traits>& path) {
  if (!path) return 0;
  const auto index = static_cast<size_t>(std::ranges::find(traits, *path) - traits.begin());
  if (index == map::kMaxTraits) return 0;
  if (index == traits.size()) traits.push_back(*path);
  return static_cast<map::Cell>(index + 1);
}

// OpenSM logs an error for each port of the fabric to which a table finds no path. So a table is only for a
// full member of the default partition, which has all ports.
bool SaRows::in_one_table(uint32_t source) const {
  return questions_.partition == kDefaultPKey && matrix_.places()[source].full;
}

Duration SaRows::cost(std::span<const uint32_t> sources) const {
  const size_t ends = matrix_.ends().size();
  Duration cost{};
  for (const uint32_t source : sources) {
    cost += in_one_table(source) ? SaWork{ends, PathRecord::kSize}.time()
                                 : std::ssize(matrix_.ends()) * SaWork{1}.time();
  }
  return cost;
}

void SaRows::begin(uint32_t source) {
  const std::vector<map::End>& ends = matrix_.ends();
  Row& row = rows_[source] = {std::vector<map::Cell>(ends.size())};
  const auto store = [this, &row](std::span<const Sample> samples) {
    for (const Sample& sample : samples) {
      if (const auto to = matrix_.find(sample.to)) row.cells[*to] = cell_for(traits_, sample.path);
    }
    --row.open;
  };
  if (in_one_table(source)) {
    unsent_.push_back(questions_.row(ends[source], ends.size(), store));
  } else {
    for (uint32_t to = 0; to < ends.size(); ++to) {
      if (matrix_.class_of({source, to}) == PathMatrix::kNoPath) continue;
      unsent_.push_back(questions_.pair(ends[source], ends[to], [store](const Sample& sample) {
        store({&sample, 1});
      }));
    }
  }
  row.open = unsent_.size();
}

Queries SaRows::read(std::span<const uint32_t> sources, size_t most) {
  Queries queries;
  for (auto source = sources.begin(); queries.size() < most;) {
    if (!unsent_.empty()) {
      queries.push_back(std::move(unsent_.front()));
      unsent_.pop_front();
      continue;
    }
    source = std::find_if(source, sources.end(), [this](uint32_t each) { return !rows_.contains(each); });
    if (source == sources.end()) break;
    begin(*source);
  }
  return queries;
}

bool SaRows::has(uint32_t source) const {
  const auto row = rows_.find(source);
  return row != rows_.end() && row->second.open == 0;
}

std::optional<Sample> SaRows::sample(Pair pair) const {
  if (!has(pair.from)) return std::nullopt;
  Sample sample{matrix_.ends()[pair.from], matrix_.ends()[pair.to]};
  if (const map::Cell cell = rows_.at(pair.from).cells[pair.to]; cell != 0) sample.path = traits_[cell - 1U];
  return sample;
}

void SaRows::write_over(map::QosProfileTable& table) const {
  const std::vector<PathMatrix::Place>& places = matrix_.places();
  std::vector<map::Cell> renumbered{0};
  for (const map::Traits& each : traits_) renumbered.push_back(cell_for(table.traits, each));

  // Equal rows become one. A row's cells for its own port are never used, so they copy another row's.
  std::map<std::vector<map::Cell>, map::Class> lines;
  std::vector<const std::vector<map::Cell>*> in_order;
  for (const auto& [source, row] : rows_) {
    if (row.open != 0) continue;
    const Row& other = (&row == &rows_.begin()->second ? *rows_.rbegin() : *rows_.begin()).second;
    std::vector<map::Cell> line(places.size());
    for (size_t to = 0; to < line.size(); ++to) {
      const bool own_port = places[to].base == places[source].base;
      if (matrix_.ends()[to].guid == matrix_.ends()[source].guid)
        table.loopback[to] = renumbered[row.cells[to]];
      line[to] = renumbered[(own_port ? other : row).cells[to]];
    }
    const auto [entry, is_new] =
        lines.try_emplace(std::move(line), static_cast<map::Class>(table.height + lines.size() + 1));
    if (is_new) in_order.push_back(&entry->first);
    table.source_classes[source] = entry->second;
  }
  if (lines.empty()) return;

  // Destinations stay in one class only where they were, and no new row tells them apart.
  std::map<std::pair<map::Class, std::vector<map::Cell>>, map::Class> columns;
  for (size_t to = 0; to < places.size(); ++to) {
    std::pair column{table.destination_classes[to], std::vector<map::Cell>{}};
    for (const auto* line : in_order) column.second.push_back((*line)[to]);
    table.destination_classes[to] =
        columns.try_emplace(std::move(column), static_cast<map::Class>(columns.size() + 1)).first->second;
  }
  std::vector<map::Cell> cells((table.height + lines.size()) * columns.size());
  for (const auto& [column, number] : columns) {
    const auto& [before, added] = column;
    for (size_t row = 0; row < table.height + added.size(); ++row) {
      map::Cell& cell = cells[row * columns.size() + number - 1U];
      if (row >= table.height) {
        cell = added[row - table.height];
      } else if (before != 0) {
        cell = table.cells[row * table.width + before - 1U];
      }
    }
  }
  table.height = static_cast<map::Class>(table.height + lines.size());
  table.width = static_cast<map::Class>(columns.size());
  table.cells = std::move(cells);
}

}  // namespace acmd::publisher
