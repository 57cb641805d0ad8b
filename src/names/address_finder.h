// From a name or IP address to a GID: what is known now, or else a look-up to wait for.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <functional>
#include <optional>

#include "base/recent_failures.h"
#include "base/shared_lookups.h"
#include "names/address_lookup.h"

namespace acmd {

struct AddressResult {
  Failure failure = Failure::none;
  Gid gid;
  AddressOrigin origin = AddressOrigin::none;
  Duration age{};
  bool stale = false;  // Unconfirmed, and served since the SA is out.
  TimePoint as_of;     // Of a look-up: the date of its evidence, or else when it ended.
};

class AddressFinder final : private LookupContext {
 public:
  using LookupContext::LookupContext;

  // Questions. `source` is the asker's, or any other address.

  // What is known now, a failure included. It reads the kernel's table, and starts a renewal, where due.
  // An unknown address behind a gateway is a failure only for an asker who is `impatient`.
  std::optional<AddressResult> find(const Address& address, const Address& source, bool impatient);
  // Confirms the address or finds it, whatever is known. The look-up ends with the last ticket for it.
  Ticket ask(const Address& address, const Address& source, Requester requester,
             std::function<void(const AddressResult&)> done);
  // Asks its owner again in the background.
  void renew(const Address& address, const Address& source);
  // Since when the address is being looked up.
  std::optional<TimePoint> asking_since(const Address& address) const;

  // News.

  // A peer's request shows an address of its own.
  void on_claim(const Address& address, const PeerSender& sender);
  // When the request was sent, if the reply belongs to one of ours.
  std::optional<TimePoint> on_reply(const PeerMessage& reply, const PeerSender& sender);
  // Another host has asked everyone for the address.
  void on_request_heard(const Address& address);
  void on_channel_change() { group.on_channel_change(); }
  // Follows the endpoint's addresses, the options and the hosts file.
  void sync();
  // The endpoint may have missed what peers said.
  void on_deafness() { cache.doubt_all(); }
  // Ends all look-ups. Their waiters are not called.
  void abandon();

  // Forgetting.

  // These two return how many learnt addresses went.
  size_t forget_all();
  size_t forget(Gid gid) { return cache.lapse(gid); }
  void forget_failures() { failures_.clear(); }
  // The address is this host's now, or was until now.
  void on_own(const Address& address);

  const AddressCache& known() const { return cache; }
  size_t pending() const { return lookups_.size(); }

 private:
  AddressResult result_of(const AddressFact& fact, bool stale = false) const {
    return {.gid = fact.owner.gid, .origin = fact.source, .age = env.now() - fact.as_of, .stale = stale};
  }
  AddressLookup& start(const Address& address, const Address& source, std::optional<Requester> waiter);
  void prefetch(const Address& address, const Address& source);
  void compare(const Address& address);
  void on_neighbour(const Neighbour* neighbour) override;
  void learn(Address address, const AddressFact& fact) override;
  void on_end(Address address, Failure failure) override;
  void finish(const Address& address, AddressResult result, std::optional<TimePoint> as_of = {});
  // The waiting questions do, among the host's own addresses first.
  void start_again(const Address& address) { finish(address, {.origin = AddressOrigin::local}); }
  void check_sa() override;

  RecentFailures<Address, Failure> failures_;
  RecentFailures<Address, bool, 60> asked_for_;  // By a prefetch of ours, or by another host.
  SharedLookups<Address, AddressLookup, AddressResult> lookups_{
      env.scheduler, [this](const Address& deserted, AddressLookup&) { finish(deserted, {}); }};
  absl::flat_hash_map<uint64_t, AddressLookup*> by_transaction_;
  Ticket sa_check_;
  TimePoint next_sa_check_;
  TimePoint next_unpaid_check_;
};

}  // namespace acmd
