#include "map/format/version.h"

#include <format_generated.h>

#include <algorithm>
#include <bit>
#include <span>
#include <utility>

namespace acmd::map {
namespace {

static_assert(std::endian::native == std::endian::little, "the map's arrays are read in place");

constexpr size_t kMaxLidsOfPort = 128;

template <class T>
std::span<const T> view(const flatbuffers::Vector<T>* array) {
  if (array->size() == 0) return {};  // The writer does not align an empty one.
  return {array->data(), array->size()};
}

template <class T>
std::vector<T> copy_of(const flatbuffers::Vector<T>* array) {
  return {view(array).begin(), view(array).end()};
}

// The verifier looks only at the alignment of an array's length.
bool aligned(const flatbuffers::Vector<uint64_t>* array) {
  return array->size() == 0 || reinterpret_cast<uintptr_t>(array->Data()) % alignof(uint64_t) == 0;
}

template <class T>
bool all_below(std::span<const T> values, size_t limit) {
  return std::ranges::all_of(values, [limit](T value) { return value < limit; });
}

bool sound_ends(const wire::Version& root) {
  if (!aligned(root.guids())) return false;
  const auto guids = view(root.guids());
  const auto lids = view(root.lids());
  if (guids.size() > kMaxEnds || lids.size() != guids.size()) return false;
  for (size_t i = 0; i < guids.size(); ++i) {
    if (guids[i] == 0 || !Lid{lids[i]}.is_unicast()) return false;
    if (i > 0 && std::pair{guids[i - 1], lids[i - 1]} >= std::pair{guids[i], lids[i]}) return false;
    if (i >= kMaxLidsOfPort && guids[i - kMaxLidsOfPort] == guids[i]) return false;
  }
  return true;
}

bool sound_ranges(const wire::Ranges& ranges, size_t kinds) {
  return aligned(ranges.starts()) && ranges.starts()->size() <= kMaxRanges &&
         ranges.starts()->size() == ranges.kinds()->size() && std::ranges::is_sorted(view(ranges.starts())) &&
         all_below(view(ranges.kinds()), kinds);
}

bool sound_profiles(const wire::Version& root) {
  const auto choices = view(root.profiles());
  const size_t class_kinds = root.class_kinds();
  return root.qos() < names(Qos{}).size() && class_kinds > 0 && !choices.empty() &&
         choices.size() % class_kinds == 0 && root.tables()->size() <= kMaxProfiles &&
         all_below(choices, root.tables()->size()) &&
         sound_ranges(*root.service_ids(), choices.size() / class_kinds) &&
         sound_ranges(*root.qos_classes(), class_kinds);
}

bool sound_table(const wire::QosProfileTable& table, size_t ends) {
  const size_t traits = table.traits()->size();
  const auto has_row = [&](Class source) { return (source & ~kHeldBack) <= table.height(); };
  const auto fits = [](const wire::Traits* each) { return each->sl() < 16 && each->flow_label() < 1U << 20; };
  return traits <= kMaxTraits && std::all_of(table.traits()->begin(), table.traits()->end(), fits) &&
         table.source_classes()->size() == ends && table.destination_classes()->size() == ends &&
         table.loopback()->size() == ends && table.height() < kHeldBack && table.width() < kHeldBack &&
         table.cells()->size() == size_t{table.height()} * table.width() &&
         std::ranges::all_of(view(table.source_classes()), has_row) &&
         all_below(view(table.destination_classes()), table.width() + 1U) &&
         all_below(view(table.loopback()), traits + 1);
}

uint8_t kind_of(const wire::Ranges& ranges, std::optional<uint64_t> number) {
  if (!number) return 0;
  const auto starts = view(ranges.starts());
  const auto after = static_cast<size_t>(std::ranges::upper_bound(starts, *number) - starts.begin());
  return after == 0 ? 0 : view(ranges.kinds())[after - 1];
}

Traits traits_of(const wire::Traits& read) {
  return {read.flow_label(), read.sl(),     read.mtu(),      read.rate(),
          read.lifetime(),   read.tclass(), read.hop_limit()};
}

// The cells can be many, so each is checked when it is used.
Cell checked(const wire::QosProfileTable& table, Cell cell) {
  return cell <= table.traits()->size() ? cell : Cell{0};
}

}  // namespace

Result<Version> Version::open(Bytes contents, const Head& head) {
  if (contents.size() > kMaxVersionSize) return fail("larger than the limit of {} bytes", kMaxVersionSize);
  if (reinterpret_cast<uintptr_t>(contents.data()) % alignof(uint64_t) != 0)
    return fail("not aligned in memory");
  flatbuffers::Verifier verifier{contents.data(), contents.size(), 8, 1024};
  if (!verifier.VerifyBuffer<wire::Version>(kVersionIdentifier)) return fail("not a version of a fabric map");
  const wire::Version& root = *flatbuffers::GetRoot<wire::Version>(contents.data());
  if (const auto known = check_format(root.format()); !known) return tl::unexpected(known.error());
  if (root.partition() != head.partition.value || root.prefix() != head.prefix) {
    return fail("it is of another partition or subnet than its head");
  }
  if (!sound_ends(root)) return fail("damaged: its list of ports makes no sense");
  if (!sound_profiles(root)) return fail("damaged: its QoS profiles make no sense");
  for (const wire::QosProfileTable* table : *root.tables()) {
    if (!sound_table(*table, root.guids()->size())) return fail("damaged: its paths make no sense");
  }
  return Version{root};
}

// Which GUID the SA names for a LID that has several is its own affair.
Version::Version(const wire::Version& root)
    : root_(&root), guids_(view(root.guids())), lids_(view(root.lids())) {
  if (!lids_.empty()) by_lid_.resize(std::ranges::max(lids_) + 1U);
  std::vector<uint16_t> shared;
  for (uint32_t end = 0; end < ends(); ++end) {
    if (std::exchange(by_lid_[lids_[end]], end + 1) != 0) shared.push_back(lids_[end]);
  }
  for (const uint16_t lid : shared) by_lid_[lid] = 0;
}

Qos Version::qos() const { return static_cast<Qos>(root_->qos()); }
size_t Version::profiles() const { return root_->tables()->size(); }

std::optional<size_t> Version::profile(std::optional<uint64_t> service_id,
                                       std::optional<uint16_t> qos_class) const {
  const auto choices = view(root_->profiles());
  if (qos() == Qos::off || (!service_id && !qos_class)) return choices[0];
  if (qos() == Qos::unknown) return std::nullopt;
  return choices[size_t{kind_of(*root_->service_ids(), service_id)} * root_->class_kinds() +
                 kind_of(*root_->qos_classes(), qos_class)];
}

std::optional<uint32_t> Version::first_end(Gid gid) const {
  const auto found = std::ranges::lower_bound(guids_, gid.guid.value);
  if (gid.prefix != root_->prefix() || found == guids_.end() || *found != gid.guid.value) return std::nullopt;
  return static_cast<uint32_t>(found - guids_.begin());
}

std::optional<uint32_t> Version::destination(const Question& question) const {
  if (!question.dgid) {
    if (question.dlid.value >= by_lid_.size() || by_lid_[question.dlid.value] == 0) return std::nullopt;
    return by_lid_[question.dlid.value] - 1;
  }
  const std::optional<uint32_t> first = first_end(question.dgid);
  if (!first || !question.dlid) return first;
  for (uint32_t end = *first; end < ends() && guids_[end] == question.dgid.guid.value; ++end) {
    if (lids_[end] == question.dlid.value) return end;
  }
  return std::nullopt;
}

Lid Version::base_lid(uint32_t end) const {
  while (end > 0 && guids_[end - 1] == guids_[end]) --end;
  return {lids_[end]};
}

std::optional<PathRecord> Version::find(const Question& question) const {
  const std::optional<uint32_t> from = first_end(question.sgid);
  const std::optional<uint32_t> to = destination(question);
  const std::optional<size_t> chosen = profile(question.service_id, question.qos_class);
  if (!from || !to || !chosen || question.pkey.full().value != root_->partition()) return std::nullopt;
  if (lids_[*from] != question.slid.value) return std::nullopt;

  const wire::QosProfileTable& table = *root_->tables()->Get(static_cast<uint32_t>(*chosen));
  const Class row = table.source_classes()->Get(*from);
  const Class column = table.destination_classes()->Get(*to);
  if (row == 0 || (row & kHeldBack) != 0 || column == 0) return std::nullopt;
  // Only a full member has a path to itself.
  if (!question.full_member && table.loopback()->Get(*from) != 0) return std::nullopt;

  const Guid guid{guids_[*to]};
  Cell cell = 0;
  if (guid == question.sgid.guid) {
    cell = table.loopback()->Get(*to);
  } else if (base_lid(*to) != question.slid) {  // Paths between two GUIDs of one port are left out.
    cell = checked(table, table.cells()->Get((row - 1U) * table.width() + column - 1U));
  }
  if (cell == 0) return std::nullopt;

  PathRecord path{.dgid = {root_->prefix(), guid},
                  .sgid = question.sgid,
                  .dlid = {lids_[*to]},
                  .slid = question.slid,
                  .pkey = question.pkey};
  traits_of(*table.traits()->Get(cell - 1U)).write_to(path);
  return path;
}

Content Version::content() const {
  const auto ranges = [](const wire::Ranges* read) {
    return Ranges{copy_of(read->starts()), copy_of(read->kinds())};
  };
  Content content{.partition = {root_->partition()},
                  .prefix = root_->prefix(),
                  .profiles = {.qos = qos(),
                               .service_ids = ranges(root_->service_ids()),
                               .qos_classes = ranges(root_->qos_classes()),
                               .class_kinds = root_->class_kinds(),
                               .tables = copy_of(root_->profiles())}};
  for (uint32_t end = 0; end < ends(); ++end) {
    content.ends.push_back({{guids_[end]}, {lids_[end]}});
  }
  for (const wire::QosProfileTable* read : *root_->tables()) {
    QosProfileTable& table = content.tables.emplace_back(
        QosProfileTable{.source_classes = copy_of(read->source_classes()),
                        .destination_classes = copy_of(read->destination_classes()),
                        .loopback = copy_of(read->loopback()),
                        .height = read->height(),
                        .width = read->width(),
                        .cells = copy_of(read->cells())});
    for (const wire::Traits* traits : *read->traits()) table.traits.push_back(traits_of(*traits));
    for (Cell& cell : table.cells) cell = checked(*read, cell);
  }
  return content;
}

}  // namespace acmd::map
