// All by which hosts reach the publisher: the agent that answers their queries, and the web servers.
#pragma once

#include <optional>

#include "apps/acmd-map/web_address.h"
#include "apps/acmd-map/web_servers.h"
#include "map/serving/distributor.h"

namespace acmd::publisher {

class Outlet {
 public:
  Outlet(EventLoop& loop, Log& log, WebAddress address, std::vector<std::string> caches);

  // Call one of these two often. The first makes a new key where it was closed.
  void open(const PortInfo& port);
  // With a port, hosts that ask there are told that the map is withdrawn.
  void close(const PortInfo* withdrawn_at = nullptr);

  // Null while it is closed.
  Distributor* distributor() { return distributor_ ? &*distributor_ : nullptr; }
  void put_note(std::string_view file, std::string_view text);
  // Why hosts cannot find the map. Empty where they can.
  const std::string& problem() const { return problem_; }
  std::vector<std::string> urls() const { return address_.urls(kDefaultPKey); }

 private:
  void answer_at(const PortInfo& port);
  map::Offer answer(Bytes data, Lid sender, Gid source);

  EventLoop& loop_;
  Log& log_;
  WebAddress address_;
  std::vector<std::string> caches_;
  WebServers servers_;
  PortInfo port_;
  std::optional<Distributor> distributor_;
  TimePoint next_refresh_;
  std::string problem_;
  Ticket agent_;
};

}  // namespace acmd::publisher
