// What the steps of one address look-up share. They only ask: answers arrive at the AddressFinder.
#pragma once

#include <optional>

#include "names/host_names.h"
#include "names/kernel_neighbours.h"
#include "peers/group_requests.h"

namespace acmd {

// How long the peers get to object to a fact that can be served without their word.
inline constexpr Duration kObjectionTime = 2 * kPromptAnswer;

// An endpoint's means of asking, and who hears what comes of it.
class LookupContext {
 public:
  LookupContext(HostNames& names, Port& own_port, PeerChannel& peers, Announcer& announcer)
      : env(names.env), host(names), port(own_port), channel(peers), own(announcer) {}
  virtual ~LookupContext() = default;

  // These two may destroy the look-up, so call them last. After on_end(), no answer is to be waited for.
  virtual void on_end(Address address, Failure failure) = 0;
  virtual void learn(Address address, const AddressFact& fact) = 0;
  // An owner's silence may mean that the SA is out.
  virtual void check_sa() = 0;
  virtual void on_neighbour(const Neighbour* neighbour) = 0;

  Environment& env;
  HostNames& host;
  Port& port;
  PeerChannel& channel;
  Announcer& own;
  AddressCache cache{env, host.hosts_file, host.given_up};
  KernelNeighbours kernel{env, host.ip_stack, own, [this](const Neighbour* each) { on_neighbour(each); }};
  GroupRequests group{env, port, channel};
  // Owners that are being asked. Their replies fit any receive queue that a job could work with.
  FairLimiter owners{env.scheduler, {.total = 64, .per_requester = 32}};
};

struct AddressQuery {
  TimePoint now() const { return context.env.now(); }
  bool sa_out() const { return context.port.sa().out(); }
  // ibacm and IPoIB need the SA to reply. So while it is out, a known owner's silence proves nothing.
  bool excused() const { return sa_out() && context.cache.learnt(address) != nullptr; }
  // Whether evidence of that date ends the look-up.
  bool settled_by(TimePoint as_of) const {
    return as_of >= started || (!confirming && context.cache.trusts(address, as_of));
  }
  // ibacm never again answers a source that it once knew on another port or at another LID. So the tries take
  // turns among our address, LID and GID.
  PeerMessage next_request() {
    const PortInfo& port = context.port.info();
    const size_t turn = (requests++ + (context.own.has(source) ? 0 : 1)) % 3;
    sent = sent.value_or(now());
    context.env.stats.activity.add(Activity::peer_request);
    return {.transaction = transaction,
            .destination = address,
            .source = std::array{source, Address{port.lid}, Address{port.gid}}[turn]};
  }

  LookupContext& context;
  Address address;
  Address source;
  std::optional<Requester> waiter;  // In whose queues it waits. None for work in the background.
  Timer step_end;                   // A step starts it to say that it is over, or when it will be.
  TimePoint started = now();
  bool confirming = context.cache.learnt(address) != nullptr;
  // The kernel alone is asked about it, as it would be by any program. The site wrote it to spare the peers.
  const std::optional<AddressFact> doubted_line = context.cache.doubted_line(address);
  uint64_t transaction = context.env.scheduler.random();
  int link = 0;                   // The interface on which the kernel can solicit the address.
  unsigned requests = 0;          // To the owner, and then anew to everyone.
  std::optional<TimePoint> sent;  // When the first went out.
};

}  // namespace acmd
