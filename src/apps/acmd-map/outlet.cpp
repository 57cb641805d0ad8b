#include "apps/acmd-map/outlet.h"

#include "fabric/umad_offers.h"

namespace acmd::publisher {
namespace {

constexpr Duration kAddressRefresh = 2s;

}  // namespace

Outlet::Outlet(EventLoop& loop, Log& log, WebAddress address, std::vector<std::string> caches)
    : loop_(loop),
      log_(log),
      address_(std::move(address)),
      caches_(std::move(caches)),
      servers_(loop, log, address_.socket()) {}

void Outlet::open(const PortInfo& port) {
  if (const TimePoint now = loop_.scheduler().now(); now >= next_refresh_ || !distributor_) {
    next_refresh_ = now + kAddressRefresh;
    address_.refresh(port.gid.guid);
  }
  if (!distributor_)
    distributor_.emplace(
        loop_.scheduler(), servers_, port_,
        Distributor::Servers{WebServers::wanted_processes(),
                             [this](PKey partition) { return address_.urls(partition); }, caches_});
  answer_at(port);
}

void Outlet::close(const PortInfo* withdrawn_at) {
  distributor_.reset();
  withdrawn_at != nullptr ? answer_at(*withdrawn_at) : agent_.reset();
  problem_.clear();
}

void Outlet::answer_at(const PortInfo& port) {
  if (port.id != port_.id) agent_.reset();
  port_ = port;
  std::string problem = urls().empty() && caches_.empty() ? "this host has no IP address" : "";
  if (!agent_) {
    Result<Ticket> agent =
        serve_offers_by_umad(loop_, port.id,
                             {.answer = [this](Bytes data, Lid sender,
                                               Gid source) { return answer(data, sender, source).encode(); },
                              .on_failure = [this] { agent_.reset(); }});
    if (agent) {
      agent_ = std::move(*agent);
    } else {
      problem = agent.error();
    }
  }
  if (std::exchange(problem_, problem) != problem && !problem.empty() && distributor_)
    log_.warning(Topic::daemon, "hosts cannot find the map: {}", problem);
}

map::Offer Outlet::answer(Bytes data, Lid sender, Gid source) {
  if (!distributor_) return {.kind = map::Offer::Kind::withdrawn};
  const std::optional<map::Query> query = map::Query::parse(data);
  return query ? distributor_->answer(*query, sender, source) : map::Offer{};
}

void Outlet::put_note(std::string_view file, std::string_view text) {
  servers_.put(std::string{file}, {reinterpret_cast<const uint8_t*>(text.data()), text.size()});
}

}  // namespace acmd::publisher
