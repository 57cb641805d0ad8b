#include "mcast/journal.h"

#include <algorithm>
#include <array>

namespace acmd {
namespace {

constexpr uint32_t kSlotInUse = 0x6D636A31;  // "mcj1"
constexpr size_t kSlotDescribed = 4;
constexpr size_t kSlotNamedBySa = 5;
constexpr size_t kSlotPort = 8;
constexpr size_t kSlotConnection = 16;
constexpr size_t kSlotRecord = 24;

using SlotBytes = std::array<uint8_t, Journal::kSlotSize>;

}  // namespace

Journal::Journal(Bytes contents, Writer write) : write_(std::move(write)) {
  for (; end_ < contents.size(); end_ += kSlotSize) {
    const Bytes present = contents.subspan(end_, std::min(kSlotSize, contents.size() - end_));
    SlotBytes bytes{};
    std::ranges::copy(present, bytes.begin());
    const Bytes slot = bytes;
    const Entry entry{.record = MemberRecord::load(slot.subspan(kSlotRecord)),
                      .described = slot[kSlotDescribed] != 0,
                      .named_by_sa = slot[kSlotNamedBySa] != 0};
    const Key key{.port = Guid{load_be<uint64_t>(slot, kSlotPort)},
                  .mgid = entry.record.mgid,
                  .connection = load_be<uint64_t>(slot, kSlotConnection)};
    const bool valid = present.size() == kSlotSize && load_be<uint32_t>(slot, 0) == kSlotInUse &&
                       key.mgid.is_multicast() && entry.record.join_state;
    if (valid && slots_.emplace(key, Slot{end_, entry}).second) continue;
    free_.push_back(end_);
    if (bytes == SlotBytes{}) continue;
    ++damaged_;
    write_(end_, SlotBytes{});
  }
}

void Journal::put(const Key& key, const Entry& entry) {
  if (!entry.record.join_state) return erase(key);
  const auto [place, fresh] = slots_.try_emplace(key);
  Slot& slot = place->second;
  if (!fresh && slot.entry == entry) return;
  slot.entry = entry;
  if (fresh && free_.empty()) {
    slot.offset = std::exchange(end_, end_ + kSlotSize);
  } else if (fresh) {
    slot.offset = free_.back();
    free_.pop_back();
  }

  SlotBytes bytes{};
  store_be(bytes, 0, kSlotInUse);
  bytes[kSlotDescribed] = entry.described ? 1 : 0;
  bytes[kSlotNamedBySa] = entry.named_by_sa ? 1 : 0;
  store_be(bytes, kSlotPort, key.port.value);
  store_be(bytes, kSlotConnection, key.connection);
  entry.record.store(MutableBytes{bytes}.subspan(kSlotRecord));
  write_(slot.offset, bytes);
}

void Journal::erase(const Key& key) {
  const auto erased = slots_.extract(key);
  if (!erased) return;
  free_.push_back(erased.mapped().offset);
  write_(free_.back(), SlotBytes{});
}

std::set<Guid> Journal::ports() const {
  std::set<Guid> ports;
  for (const auto& [key, slot] : slots_) ports.insert(key.port);
  return ports;
}

Journal::Entries Journal::entries(Guid port) const {
  Entries entries;
  for (auto it = slots_.lower_bound({.port = port}); it != slots_.end() && it->first.port == port; ++it) {
    entries.emplace_back(it->first, it->second.entry);
  }
  return entries;
}

}  // namespace acmd
