#include "names/address_cache.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace acmd {
namespace {

constexpr Duration kExcuse = 5s;

}  // namespace

std::optional<AddressCache::Candidate> AddressCache::find(const Address& address) const {
  const Entry* const entry = entries_.find(address);
  const std::optional<AddressFact> line = filed(address, entry);
  if (entry != nullptr && entry->live()) {
    // A copy of an old file has a new date too, so the learnt owner gets a chance to object.
    if (disputed(*entry)) return Candidate{entry->fact, Verdict::confirm};
    Verdict judged = verdict(*entry);
    if (judged == Verdict::renew && (line || entry->renewal_asked)) judged = Verdict::serve;
    if (judged != Verdict::confirm || !line) return Candidate{entry->fact, judged};
  }
  if (!line) return std::nullopt;
  // A line has no lease: the site wrote it so that nobody need be asked.
  const bool doubted =
      entry != nullptr && entry->failed > std::max({line->as_of, entry->fact.as_of, entry->excused_until});
  return Candidate{*line, doubted ? Verdict::confirm : Verdict::serve};
}

void AddressCache::note_use(const Address& address, Verdict verdict) {
  Entry* const entry = entries_.find(address);
  if (entry == nullptr || !entry->live()) return;
  entry->used = true;
  entry->renewal_asked |= verdict == Verdict::renew;
}

bool AddressCache::disputed(const Entry& entry) const {
  const std::optional<AddressFact> line = filed(entry.address, &entry);
  return line && line->owner.gid != entry.fact.owner.gid;
}

const AddressFact* AddressCache::learnt(const Address& address) const {
  const Entry* const entry = entries_.find(address);
  return entry != nullptr && entry->live() ? &entry->fact : nullptr;
}

std::optional<AddressFact> AddressCache::filed(const Address& address) const {
  return filed(address, entries_.find(address));
}

std::optional<AddressFact> AddressCache::filed(const Address& address, const Entry* entry) const {
  const HostEntry* const line = file_.lines.find(address);
  if (line == nullptr || given_up_.of(address).hides(file_.written)) return std::nullopt;
  // The address has changed ports since the file was written. Even if it seems to be back, that may be a
  // delayed message.
  if (entry != nullptr && entry->other_owner.hides(file_.written)) return std::nullopt;
  const AddressFact fact{{line->gid}, AddressOrigin::hosts_file, file_.written};
  const bool contradicted = entry != nullptr && entry->fact.owner.gid && entry->fact.owner.gid != line->gid;
  if (contradicted && entry->fact.as_of >= fact.as_of) return std::nullopt;
  return fact;
}

Gid AddressCache::last_owner(const Address& address) const {
  if (const std::optional<AddressFact> line = filed(address)) return line->owner.gid;
  const AddressFact* const fact = learnt(address);
  return fact == nullptr ? Gid{} : fact->owner.gid;
}

Horizon AddressCache::horizon(const Address& address) const {
  const Entry* const entry = entries_.find(address);
  return std::max({horizon_, given_up_.of(address), entry == nullptr ? Horizon{} : entry->horizon});
}

bool AddressCache::compared(const Address& address) const {
  const Entry* const entry = entries_.find(address);
  return entry != nullptr && entry->compared_in == round_;
}

void AddressCache::set_compared(const Address& address) {
  if (concerns(address)) entry_for(address).compared_in = round_;
}

bool AddressCache::learn(const Address& address, const AddressFact& fact) {
  if (given_up_.of(address).hides(fact.as_of)) return false;
  Entry& entry = entry_for(address);
  AddressFact& held = entry.fact;
  if (held.owner.gid && held.owner.gid != fact.owner.gid)
    entry.other_owner.move_to(std::min(held.as_of, fact.as_of));
  // Evidence that arrives late never undoes newer evidence.
  if (held.owner.gid && fact.as_of < held.as_of) return false;
  const bool same = entry.live() && held.owner.gid == fact.owner.gid;
  if (!entry.live()) ++learnt_;
  if (!same || fact.as_of > held.as_of) {
    entry.renewal_asked = false;
    entry.excused_until = {};
  }

  if (same && held.owner.lid && !fact.owner.lid) {
    held.as_of = fact.as_of;
  } else if (same && held.source == AddressOrigin::peer_reply && fact.source == AddressOrigin::overheard) {
    // The origin stays: a reply says more than an overheard request.
    held = {fact.owner, held.source, fact.as_of};
  } else {
    held = fact;
  }
  return true;
}

void AddressCache::doubt(const Address& address, TimePoint at) {
  if (!concerns(address)) return;
  Entry& entry = entry_for(address);
  entry.failed = at;
  entry.horizon.move_to(at);
}

void AddressCache::note_daemon(const Address& address, const AddressOwner& owner) {
  Entry* const entry = entries_.find(address);
  if (entry != nullptr && entry->live() && entry->fact.owner.gid == owner.gid && !entry->fact.owner.lid)
    entry->fact = {owner, AddressOrigin::peer_reply, entry->fact.as_of};
}

void AddressCache::forget_daemon(const Address& address) {
  if (Entry* const entry = entries_.find(address)) entry->fact.owner = {entry->fact.owner.gid};
}

void AddressCache::lapse(const Address& address, TimePoint at) {
  if (Entry* const entry = entries_.find(address)) lapse(*entry, at);
}

void AddressCache::lapse(Entry& entry, TimePoint at) {
  if (!entry.live()) return;
  --learnt_;
  entry.fact.source = AddressOrigin::none;
  entry.used = false;
  entry.horizon.move_to(at);
}

void AddressCache::excuse(const Address& address) {
  if (Entry* const entry = entries_.find(address)) entry->excused_until = env_.now() + kExcuse;
}

bool AddressCache::excused(const Address& address) const {
  const Entry* const entry = entries_.find(address);
  return entry != nullptr && entry->live() && env_.now() < entry->excused_until;
}

void AddressCache::erase(const Address& address) {
  if (Entry* const entry = entries_.find(address)) erase(*entry);
}

size_t AddressCache::lapse(Gid gid) {
  const size_t before = learnt_;
  for (size_t position = 0; Entry* const entry = entries_.next(position);) {
    if (entry->fact.owner.gid == gid) lapse(*entry, env_.now());
  }
  return before - learnt_;
}

size_t AddressCache::lapse_all() {
  const size_t before = learnt_;
  std::vector<Entry> kept;
  for (size_t position = 0; Entry* const entry = entries_.next(position);) {
    lapse(*entry, env_.now());
    if (overrules_file(*entry)) kept.push_back(*entry);
  }
  entries_ = AddressTable<Entry>{std::move(kept)};
  doubt_all();
  return before;
}

std::optional<CachedAddress> AddressCache::next(size_t& position) const {
  while (const Entry* const entry = entries_.next(position)) {
    if (!entry->live() || disputed(*entry)) continue;
    const AddressFact& fact = entry->fact;
    return CachedAddress{entry->address, fact.owner.gid, fact.source, env_.now() - fact.as_of,
                         /*suspect=*/!filed(entry->address, entry) && verdict(*entry) == Verdict::confirm};
  }
  return std::nullopt;
}

AddressCache::Entry& AddressCache::entry_for(const Address& address) {
  if (entries_.size() >= env_.limits.addresses && entries_.find(address) == nullptr) prune();
  return entries_.find_or_add(address);
}

bool AddressCache::overrules_file(const Entry& entry) const {
  return file_.lines.find(entry.address) != nullptr && !filed(entry.address, &entry);
}

void AddressCache::erase(Entry& entry) {
  if (entry.live()) --learnt_;
  entries_.erase(entry);
}

// Evicts half, oldest first. Entries that are in use or overrule the hosts file go last.
void AddressCache::prune() {
  using Worth = std::pair<bool, TimePoint>;
  std::vector<std::pair<Worth, Entry*>> ranked;
  ranked.reserve(entries_.size());
  for (size_t position = 0; Entry* const entry = entries_.next(position);) {
    ranked.emplace_back(Worth{entry->used || overrules_file(*entry), entry->fact.as_of}, entry);
  }
  const auto middle = ranked.end() - std::ssize(ranked) / 2;
  std::ranges::nth_element(ranked, middle, {}, [](const auto& each) { return each.first; });
  std::for_each(ranked.begin(), middle, [this](const auto& victim) { erase(*victim.second); });
  env_.stats.activity.add(Activity::eviction, ranked.size() - entries_.size());
}

}  // namespace acmd
