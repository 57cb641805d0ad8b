// The asking for one address: first its last owner alone, and on silence everyone. It only asks. The answers
// reach its owner by other ways, who then ends it.
#pragma once

#include <functional>
#include <optional>

#include "names/address_cache.h"
#include "names/host_names.h"
#include "names/kernel_neighbours.h"
#include "names/turns.h"
#include "peers/announcer.h"
#include "peers/group_requests.h"

namespace acmd {

class AddressLookup {
 public:
  // What an endpoint's look-ups share. Each hook may destroy the look-up.
  struct Context {
    HostNames& host;
    Port& port;
    PeerChannel& channel;
    Announcer& own;
    GroupRequests& group;
    Turns& owners;
    KernelNeighbours& kernel;
    AddressCache& cache;
    // Nobody has answered, or there is something to go on with and the wait for better has been long enough.
    std::function<void(AddressLookup&, Failure)> on_end;
    // The kernel's table or the SA has said so.
    std::function<void(const Address&, const AddressFact&)> on_fact;
    // The owner's silence may be due to the SA: somebody should find out whether it is out.
    std::function<void()> on_silence;
  };

  // With no requester it is a renewal, which ends where the owner is silent. It starts from a timer.
  AddressLookup(const Context& context, const Address& address, const Address& source,
                std::optional<Requester> requester);

  const Address& address() const { return address_; }
  Requester requester() const { return requester_; }
  bool renewal() const { return renewal_; }
  bool asks_everyone() const { return stage_ == Stage::everyone; }
  uint64_t transaction() const { return transaction_; }
  TimePoint started() const { return started_; }
  // When the first request went to a peer.
  std::optional<TimePoint> sent() const { return sent_; }
  // Whether evidence of that date is what it waits for. Where an event has overtaken that, its waiters start
  // another look-up, since this one could not tell newer replies from older.
  bool settled_by(TimePoint as_of) const;

  // It goes on for this requester, in whose queues it waits from now on.
  void move_to(Requester requester);
  void on_refusal(Gid sender);
  void on_probe_failed();

 private:
  enum class Stage : uint8_t { starting, owner, everyone };

  TimePoint now() const { return env_.now(); }
  bool sa_out() const { return context_.port.sa().out(); }
  bool excused() const { return sa_out() && context_.cache.learnt(address_) != nullptr; }
  void start();
  void try_owner();
  void on_check(NodeDirectory::Check check, Gid gid, TimePoint asked);
  void give_up_owner();
  void ask_everyone();
  PeerMessage next_request();
  void multicast();
  void on_fallback_timer();
  void start_fallback();
  void probe_everyone();
  void consult_directory(bool may_fetch);
  void end_fallback();
  void on_timeout_timer();
  void end_if_exhausted();

  const Context& context_;
  Environment& env_;
  Address address_;
  Address source_;
  Requester requester_;
  bool renewal_;
  TimePoint started_;
  bool confirming_;  // Something was known, and was not good enough.
  uint64_t transaction_;
  std::optional<TimePoint> sent_;
  unsigned requests_ = 0;
  int link_ = 0;  // The interface on which the kernel can ask.
  Stage stage_ = Stage::starting;

  AddressOwner owner_;
  unsigned owner_tries_ = 0;
  std::optional<GroupRequests::Request> request_;
  Failure peers_failure_ = Failure::none;
  bool fallback_started_ = false;
  bool probing_ = false;
  bool probe_withheld_ = false;
  std::optional<Turns::Turn> turn_;  // To ask the owner, and later to probe.
  Ticket at_sa_;
  Timer timer_;  // For the stage's next step.
  Timer timeout_timer_;
};

}  // namespace acmd
