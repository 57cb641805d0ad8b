// The listeners and connections of the client protocol, for librdmacm, ib_acme and libacmd. The connections
// outlive the service: at a stop they are left open for the daemon's keeper.
#pragma once

#include <functional>
#include <list>

#include "base/log.h"
#include "io/listener.h"
#include "server/clients/client_connection.h"

namespace acmd {

class ClientService {
 public:
  ClientService(EventLoop& loop, Log& log, ConnectionQuota& quota, Resolver& resolver);
  ~ClientService();

  void listen(ListeningSocket socket, Audience audience);
  // Carries on with a connection of an earlier process, which is between two requests or has been let go.
  void adopt(Fd fd);
  // While `declines` is null, which it is at first, librdmacm's connections are let go. Setting it to null
  // closes librdmacm's listeners.
  void serve_librdmacm(ClientContext::Filter declines);

  // Closes the listeners and reads no more requests. Calls `answered` once none is pending, which may be at
  // once.
  void wind_down(std::function<void()> answered);
  // Gives up all connections, and leaves their descriptors open. Those of librdmacm stay good for a
  // successor, and with `tools_too` the others; the rest are let go. Returns how many stay good.
  size_t leave_open(bool tools_too);

  size_t connections() const { return clients_.size(); }
  size_t pending() const { return context_.pending; }
  const ClientSocketStats& stats() const { return context_.stats; }

 private:
  struct Entrance {
    Entrance(ClientService& service, ListeningSocket socket, Audience whose);

    Audience audience;
    Listener listener;
  };

  ClientConnection& add(Connection connection, Audience audience);
  void close_entrances(Audience audience);

  ConnectionQuota& quota_;
  ClientContext context_;
  std::list<ClientConnection> clients_;
  std::list<Entrance> entrances_;
};

}  // namespace acmd
