#include "map/publisher/version_writer.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "map/publisher/sa_rows.h"

namespace acmd::publisher {
namespace {

// A file of this size is a packet or two, so a smaller one would gain nothing.
constexpr size_t kSmallFile = 1024;
// A new column would move every row of the cells, so a large base has some to spare.
constexpr map::Class kSpareColumns = 8;
constexpr map::Class kManyRows = 64;

using Origins = std::vector<std::optional<size_t>>;

// For each end, its place among the base's.
Origins origins_of(const std::vector<map::End>& ends, const std::vector<map::End>& base) {
  Origins origins;
  auto next = base.begin();
  for (const map::End end : ends) {
    while (next != base.end() && *next < end) ++next;
    origins.push_back(next != base.end() && *next == end ? std::optional<size_t>{next - base.begin()}
                                                         : std::nullopt);
  }
  return origins;
}

// Gives each class the number that most of its ends have in the base. Returns the new numbers by the old.
std::vector<map::Class> renumber(std::vector<map::Class>& classes, map::Class count,
                                 const std::vector<map::Class>& base, const Origins& origins) {
  std::map<std::pair<map::Class, map::Class>, size_t> votes;
  for (size_t end = 0; end < classes.size(); ++end) {
    if (const auto origin = origins[end]; origin && classes[end] != 0 && base[*origin] != 0)
      ++votes[{classes[end], base[*origin]}];
  }
  std::multimap<size_t, std::pair<map::Class, map::Class>, std::greater<>> ranked;
  for (const auto& [pair, ends] : votes) ranked.emplace(ends, pair);
  std::vector<map::Class> numbers(count + 1U);
  std::vector<bool> taken(map::kHeldBack);
  for (const auto& [ends, pair] : ranked) {
    if (numbers[pair.first] != 0 || taken[pair.second]) continue;
    numbers[pair.first] = pair.second;
    taken[pair.second] = true;
  }
  map::Class free = 0;
  for (size_t old = 1; old <= count; ++old) {
    while (numbers[old] == 0) {
      if (!taken[++free]) numbers[old] = free;
    }
  }
  for (map::Class& each : classes) each = numbers[each];
  return numbers;
}

// Writes the table's cells over `onto`, which it widens as far as is needed.
void lay_over(map::QosProfileTable& table, const map::QosProfileTable& onto,
              const std::vector<map::Class>& rows, const std::vector<map::Class>& columns) {
  const map::Class height = std::max(onto.height, std::ranges::max(rows));
  const map::Class width = std::max(onto.width, std::ranges::max(columns));
  std::vector<map::Traits> traits = onto.traits;
  std::vector<map::Cell> renumbered{0};
  for (const map::Traits& each : table.traits) renumbered.push_back(cell_for(traits, each));

  std::vector<map::Cell> cells(size_t{height} * width);
  for (size_t i = 0; i < onto.cells.size(); ++i)
    cells[i / onto.width * width + i % onto.width] = onto.cells[i];
  for (size_t i = 0; i < table.cells.size(); ++i) {
    cells[(rows[i / table.width + 1] - 1U) * size_t{width} + columns[i % table.width + 1] - 1U] =
        renumbered[table.cells[i]];
  }
  for (map::Cell& cell : table.loopback) cell = renumbered[cell];
  table.traits = std::move(traits);
  table.height = height;
  table.width = width;
  table.cells = std::move(cells);
}

// The same answers, in as many of the base's bytes as can stay. Rows and columns that no end has keep their
// cells.
void align(map::QosProfileTable& table, const map::QosProfileTable& base, const Origins& origins) {
  const auto rows = renumber(table.source_classes, table.height, base.source_classes, origins);
  const auto columns = renumber(table.destination_classes, table.width, base.destination_classes, origins);
  lay_over(table, base, rows, columns);
}

void add_spare_columns(map::QosProfileTable& table) {
  if (table.height < kManyRows || table.width + kSpareColumns >= map::kHeldBack) return;
  const auto unchanged = [](map::Class count) {
    std::vector<map::Class> numbers(count + 1U);
    std::iota(numbers.begin(), numbers.end(), 0);
    return numbers;
  };
  lay_over(table, {.width = static_cast<map::Class>(table.width + kSpareColumns)}, unchanged(table.height),
           unchanged(table.width));
}

}  // namespace

Result<> VersionWriter::update(map::Content content) {
  std::vector<uint8_t> encoded = content.encode();
  if (encoded == latest_) return {};
  latest_ = std::move(encoded);
  if (try_patch(content)) return {};

  for (map::QosProfileTable& table : content.tables) add_spare_columns(table);
  base_ = std::move(content);
  base_contents_ = base_.encode();
  if (const size_t size = base_contents_.size(); size > map::kMaxVersionSize) {
    *this = {};
    return fail("its version would have {} bytes, and the limit is {}", size, map::kMaxVersionSize);
  }
  base_file_ = map::compress(base_contents_);
  base_digest_ = map::Digest::of(base_file_);
  patch_file_.clear();
  patched_bytes_ = 0;
  return {};
}

bool VersionWriter::try_patch(map::Content content) {
  if (base_file_.size() <= 4 * kSmallFile || content.tables.size() != base_.tables.size()) return false;
  const Origins origins = origins_of(content.ends, base_.ends);
  for (size_t i = 0; i < content.tables.size(); ++i) {
    if (content.tables[i].traits.size() + base_.tables[i].traits.size() > map::kMaxTraits) return false;
    align(content.tables[i], base_.tables[i], origins);
  }
  const std::vector<uint8_t> contents = content.encode();
  if (contents.size() > map::kMaxVersionSize) return false;
  // A host that is busy all the time fetches each patch. Once those have cost it more than a new base, that
  // is due.
  std::vector<uint8_t> patch =
      contents == base_contents_ ? std::vector<uint8_t>{} : map::compress(contents, base_contents_);
  if (patch.size() > kSmallFile) patched_bytes_ += patch.size() - kSmallFile;
  if (patched_bytes_ > base_file_.size()) return false;
  patch_file_ = std::move(patch);
  patch_digest_ = map::Digest::of(patch_file_);
  return true;
}

void VersionWriter::name_in(map::Head& head) const {
  const bool patched = !patch_file_.empty();
  head.version = patched ? patch_digest_ : base_digest_;
  head.version_size = static_cast<uint32_t>(files().version.size());
  head.base = patched ? base_digest_ : map::Digest{};
  head.base_size = static_cast<uint32_t>(files().base.size());
}

VersionFiles VersionWriter::files() const {
  return patch_file_.empty() ? VersionFiles{base_file_, {}} : VersionFiles{patch_file_, base_file_};
}

}  // namespace acmd::publisher
