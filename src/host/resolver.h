// One host's resolution: it follows the ports and addresses, and answers questions. It does no I/O.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "base/log.h"
#include "base/scheduler.h"
#include "base/ticket.h"
#include "config/entries.h"
#include "interfaces/fabric.h"
#include "interfaces/ip_stack.h"
#include "interfaces/map_link.h"
#include "resolve/client_stats.h"
#include "resolve/question.h"
#include "setup/config.h"
#include "status/findings.h"
#include "status/map_view.h"
#include "status/views.h"

namespace acmd {

class MapLink;
class Memberships;

class Resolver {
 public:
  Resolver(Scheduler& scheduler, Log& log, Fabric& fabric, IpStack& ip_stack, ResolverConfig config);
  // Calls no callback and sends nothing: shut_down() is the orderly way.
  ~Resolver();

  // What happens around it. Each of these may be called at any time, but not from one of its callbacks.

  void configure(ResolverConfig config);
  // A port is new, or may have changed. Ports keep the order of their first mention; Ethernet ones count too.
  void update_port(const PortInfo& port, PortEvent event);
  void remove_device(std::string_view device);
  // All that there are now.
  void set_interface_addresses(std::vector<InterfaceAddress> addresses);
  // Replaces those of an earlier call. No address may come twice.
  void preload_hosts(std::vector<HostEntry> hosts, TimePoint written = {});
  // For an active port. They serve its default partition.
  void preload_routes(const PortId& port, const std::vector<RouteEntry>& routes, TimePoint written);
  // Null for no fabric map. The link must last until the next call. What an earlier one gave is forgotten.
  void use_map(MapLink* link);
  // Fetches the map for each endpoint, unless it has only just tried.
  void fetch_maps();
  // Fails all open and later questions, leaves all groups and ends the subscriptions. Calls `done` once the
  // SA has confirmed that, or after a second.
  void shut_down(std::function<void()> done);

  // Questions.

  // The answer, where there is no need to wait. A hit allocates nothing. Where this gives nothing, it has
  // done nothing: call resolve().
  std::optional<Answer> answer_now(const Question& question);
  // Calls `done` exactly once, and never from within this call. Dropping the ticket ends the work that nobody
  // else waits for. `done` may ask further questions.
  Ticket resolve(const Question& question, std::function<void(const Answer&)> done);
  // As resolve(). Its paths are never cached.
  Ticket find_paths(MultipathQuestion question, std::function<void(const MultipathAnswer&)> done);
  // Whether another question of this requester may wait. If not, it would fail with Failure::over_limit.
  bool has_room_for(Requester requester) const;
  // A client's request that was too malformed to become a question.
  void count_bad_request();
  // As MapFeed::signpost(), for the endpoint of that port and partition.
  std::optional<MapSignpost> map_signpost(Guid port, PKey partition);

  // Looking in.

  HostView view() const { return {ports(), endpoints(), idle_addresses(), conflicts()}; }
  std::vector<PortView> ports() const;
  // In order of their numbers, which start at 1.
  std::vector<EndpointView> endpoints() const;
  // The number of the endpoint with this address, or zero.
  unsigned endpoint_of(const Address& address) const;
  std::vector<IdleAddress> idle_addresses() const;
  std::vector<AddressConflict> conflicts() const;
  // For each endpoint.
  std::vector<MapView> maps() const;
  const ResolveStats& stats() const;
  size_t open_questions() const;
  // Oldest first.
  void each_pending(const std::function<void(const PendingQuestion&)>& visit) const;
  ClientStats& client_stats();
  const ClientStats& client_stats() const;
  const ResolveOptions& options() const;
  size_t preloaded_hosts() const;

  // A listing of addresses starts at position zero, and each call moves that on. What would not be served is
  // left out; what comes or goes meanwhile may be.
  std::optional<CachedAddress> next_preloaded_host(size_t& position) const;
  std::optional<CachedAddress> next_cached_address(const EndpointId& endpoint, size_t& position) const;

  // A long listing takes a page of keys, and then looks them up in slices. What has gone is left out.
  // The next few thousand after `after`, in order.
  std::vector<Gid> cached_destinations(const EndpointId& endpoint, Gid after = {}) const;
  std::vector<CachedPath> cached_paths(const EndpointId& endpoint, Gid destination) const;

  struct Flushed {
    size_t addresses = 0;
    size_t paths = 0;
  };
  // Forgets everything that was learnt, or one destination's addresses and paths. Failures go too.
  Flushed flush();
  Flushed flush(const Address& destination);

  // A port's SA client and groups, for other services. Null where there is no such port, or it cannot reach
  // the SA. They last until the device is removed.
  SaClient* sa_client(const PortId& port);
  Memberships* memberships(const PortId& port);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace acmd
