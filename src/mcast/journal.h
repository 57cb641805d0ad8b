// What the SA may hold for each port, and for which members: all that the next daemon needs to carry on.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "base/bytes.h"
#include "ib/member.h"

namespace acmd {

// A row of slots, one for each entry. A change is one small write, so a daemon may die at any moment.
class Journal {
 public:
  static constexpr size_t kSlotSize = 128;

  struct Key {
    auto operator<=>(const Key&) const = default;

    Guid port;
    Gid mgid;
    uint64_t connection = 0;  // A member's. Zero is for the port itself, and so comes before its members.
  };

  struct Entry {
    bool operator==(const Entry&) const = default;

    MemberRecord record;       // A member's has only the MGID, its PortGID and its bits.
    bool described = false;    // The record is the SA's.
    bool named_by_sa = false;  // It was joined with MGID zero.
  };

  using Entries = std::vector<std::pair<Key, Entry>>;
  using Writer = std::function<void(size_t offset, Bytes slot)>;

  // `contents` is what earlier writers left. A slot that cannot be read is counted, and cleared.
  Journal(Bytes contents, Writer write);

  // An entry with no join state is erased.
  void put(const Key& key, const Entry& entry);
  void erase(const Key& key);

  bool empty() const { return slots_.empty(); }
  size_t damaged() const { return damaged_; }
  std::set<Guid> ports() const;
  Entries entries(Guid port) const;

 private:
  struct Slot {
    size_t offset = 0;
    Entry entry;
  };

  Writer write_;
  std::map<Key, Slot> slots_;
  std::vector<size_t> free_;
  size_t end_ = 0;
  size_t damaged_ = 0;
};

}  // namespace acmd
