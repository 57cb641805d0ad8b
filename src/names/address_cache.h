// What an endpoint knows of names and IP addresses: what it has learnt, and the hosts file. The newer counts.
#pragma once

#include <cstdint>
#include <optional>

#include "config/entries.h"
#include "names/address_table.h"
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

// Who has it, who said so, and when that was true.
struct AddressFact {
  AddressOwner owner;
  AddressOrigin source{};
  TimePoint as_of;
};

// What the hosts file says, and when it was written.
struct HostsFile {
  AddressTable<HostEntry> lines;
  TimePoint written;
  bool lists_ips = false;
};

class AddressCache {
 public:
  struct Candidate {
    AddressFact fact;
    Verdict verdict = Verdict::confirm;
  };

  AddressCache(Environment& env, const HostsFile& file, const Horizons<Address>& given_up)
      : env_(env), file_(file), given_up_(given_up) {}

  // What would be served, if need be after its confirmation.
  std::optional<Candidate> find(const Address& address) const;
  // A question has had that verdict. Facts in use are evicted last, and each is up for renewal only once.
  void note_use(const Address& address, Verdict verdict);

  // The learnt fact, however old, unless it has lapsed.
  const AddressFact* learnt(const Address& address) const;
  // The hosts file's, unless newer evidence has contradicted it.
  std::optional<AddressFact> filed(const Address& address) const;
  // The same, where it would be served but for doubt().
  std::optional<AddressFact> doubted_line(const Address& address) const {
    const std::optional<Candidate> found = find(address);
    const bool doubted =
        found && found->fact.source == AddressOrigin::hosts_file && found->verdict == Verdict::confirm;
    return doubted ? std::optional{found->fact} : std::nullopt;
  }
  // Who has it by the newer of those two, trusted or not. Zero where there is neither.
  Gid last_owner(const Address& address) const;
  // Whether it has an entry or a line.
  bool concerns(const Address& address) const {
    return entries_.find(address) != nullptr || file_.lines.find(address) != nullptr;
  }
  Horizon horizon(const Address& address) const;
  bool trusts(const Address& address, TimePoint as_of) const {
    return judge(as_of, horizon(address), env_.address_term, env_.now()) != Verdict::confirm;
  }

  // Whether the kernel's table has been read for this address, and its changes followed since.
  bool compared(const Address& address) const;
  void set_compared(const Address& address);
  void compare_anew() { ++round_; }

  // Returns whether the fact was new enough to count.
  bool learn(const Address& address, const AddressFact& fact);
  // The kernel has found no owner. That may hide a move, so even a line of the hosts file is confirmed once.
  void doubt(const Address& address, TimePoint at);
  void doubt_all() { horizon_.move_to(env_.now()); }
  // Whether the owner has a daemon that can be asked by unicast.
  void note_daemon(const Address& address, const AddressOwner& owner);
  void forget_daemon(const Address& address);
  // Its owner no longer had it at that time. The fact is not served again, but still overrules an older file.
  void lapse(const Address& address, TimePoint at);
  // Nobody has answered for it. For a few seconds, its line is served without asking again, and while the SA
  // is out, so is its fact.
  void excuse(const Address& address);
  bool excused(const Address& address) const;

  void erase(const Address& address);
  // These two return how many facts have lapsed.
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
    uint32_t compared_in = 0;  // The round_ in which the kernel's table was read for it.
    // With no source it has lapsed; with no GID either, nothing was ever learnt.
    AddressFact fact;
    Horizon horizon;
    Horizon other_owner;  // When a port other than the fact's last had it.
    TimePoint excused_until;
    TimePoint failed;  // See doubt().
  };

  Verdict verdict(const Entry& entry) const {
    return judge(entry.fact.as_of, std::max(horizon_, entry.horizon), env_.address_term, env_.now());
  }
  std::optional<AddressFact> filed(const Address& address, const Entry* entry) const;
  // Whether the hosts file is newer than the learnt fact, and names another port.
  bool disputed(const Entry& entry) const;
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
  uint32_t round_ = 1;
};

}  // namespace acmd
