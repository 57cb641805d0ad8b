// What an endpoint knows of names and IP addresses, and which of it counts: the newer evidence, be it learnt
// or the hosts file's.
#pragma once

#include <cstdint>
#include <optional>

#include "names/address_table.h"
#include "names/hosts_file.h"
#include "setup/environment.h"
#include "status/views.h"
#include "trust/judge.h"
#include "trust/sources.h"

namespace acmd {

// The port that has an address. Where its daemon has spoken, the rest says how to ask that again.
struct AddressOwner {
  Gid gid;
  Lid lid;
  uint32_t queue_pair = 0;
};

using AddressFact = Fact<AddressOwner, AddressOrigin>;

class AddressCache {
 public:
  // What would be served. The fact is good until the cache changes, and null where there is none.
  struct Judged {
    const AddressFact* fact = nullptr;
    Verdict verdict = Verdict::confirm;
  };

  AddressCache(Environment& env, const HostsFile& file, const Horizons<Address>& given_up)
      : env_(env), file_(file), given_up_(given_up) {}

  // For a hit: a learnt fact that needs nothing more, or null.
  const AddressFact* ready(const Address& address) const {
    const Entry* const entry = entries_.find(address);
    const bool ready = entry != nullptr && entry->ready_in == round() && verdict(*entry) == Verdict::serve;
    return ready ? &entry->fact : nullptr;
  }
  // For a client's question. It asks for a renewal only once.
  Judged use(const Address& address);

  // The learnt fact, however old, unless it has lapsed.
  const AddressFact* learnt(const Address& address) const;
  // The hosts file's, unless newer evidence has contradicted it.
  std::optional<AddressFact> filed(const Address& address) const;
  // Who has it by the newer of those two, trusted or not. Zero where there is neither.
  Gid last_owner(const Address& address) const;
  bool mentions(const Address& address) const { return entries_.find(address) != nullptr; }
  Horizon horizon(const Address& address) const;
  Lease lease() const { return env_.address_lease(); }

  // Whether the kernel's table has been read for this address, and its changes followed since.
  bool compared(const Address& address) const;
  void set_compared(const Address& address);
  void compare_anew() { ++comparisons_; }

  // Returns whether the fact was new enough to count.
  bool learn(const Address& address, const AddressFact& fact);
  void doubt(const Address& address, TimePoint at);
  void doubt_all() { horizon_.move_to(env_.now()); }
  // The owner's daemon has answered after all, or has not.
  void note_daemon(const Address& address, const AddressOwner& owner);
  void forget_daemon(const Address& address);
  // Its owner no longer had it. What was learnt is never served again, but still counts against the file.
  void lapse(const Address& address, TimePoint at);
  // The fact could not be confirmed while the SA is out, which may be why. Nobody is asked again for a while.
  void excuse(const Address& address);
  bool excused(const Address& address) const;

  void erase(const Address& address);
  // Each of these has facts lapse, so that neither the file nor the kernel's table brings back older ones.
  // It returns how many.
  size_t lapse(Gid gid);
  size_t lapse_all();

  size_t size() const { return learnt_; }
  // The next learnt fact that would be served, if need be after its confirmation. A listing starts at zero.
  std::optional<CachedAddress> next(size_t& position) const;

 private:
  struct Entry {
    bool live() const { return fact.source != AddressOrigin::none; }

    Address address;
    bool used = false;
    bool renewal_asked = false;
    uint32_t compared_in = 0;  // A round, as is the next.
    uint32_t ready_in = 0;
    // With no source it has lapsed; with no GID either, nothing was ever learnt.
    AddressFact fact;
    Horizon horizon;
    Horizon other_owner;  // When a port other than the fact's last had it.
    TimePoint excused_until;
  };

  // Counts up whenever what was weighed against the kernel's table or the file has to be weighed again.
  uint32_t round() const { return comparisons_ + file_.loads(); }
  Verdict verdict(const Entry& entry) const {
    return judge(entry.fact.as_of, std::max(horizon_, entry.horizon), env_.address_term, env_.now());
  }
  std::optional<AddressFact> filed(const Address& address, const Entry* entry) const;
  Entry& entry_for(const Address& address);
  bool overrules_file(const Entry& entry) const;
  void lapse(Entry& entry, TimePoint at);
  void erase(Entry& entry);
  void prune();

  Environment& env_;
  const HostsFile& file_;
  const Horizons<Address>& given_up_;
  AddressTable<Entry> entries_;
  size_t learnt_ = 0;
  Horizon horizon_;
  uint32_t comparisons_ = 1;
  AddressFact line_;  // The last that use() took from the file.
};

}  // namespace acmd
