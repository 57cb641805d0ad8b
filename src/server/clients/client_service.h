// Serves the client protocol: to librdmacm, ib_acme and libacmd.
//
// librdmacm waits for each answer without a time-out, and dies of SIGPIPE once its connection is closed. So
// every request is answered, and only a stream that cannot be framed is ever closed, even at the end: the
// connections outlive the service, for the daemon's keeper.
#pragma once

#include <functional>
#include <list>

#include "base/counters.h"
#include "base/log.h"
#include "io/listener.h"
#include "io/stream.h"
#include "server/clients/reader_probe.h"

namespace acmd {

class Resolver;

// Who comes in through a socket.
enum class Audience : uint8_t { tools, librdmacm };

enum class ClientCount : uint8_t { connections, inherited_connections, requests };
constexpr auto names(ClientCount) {
  return std::to_array<std::string_view>({"connections", "inherited_connections", "requests"});
}

enum class ClientDrop : uint8_t {
  malformed,
  unframed,
  too_many_connections,
  too_many_pending,
  too_much_unread,
  vanished,
  too_slow,
  mixed_up
};
constexpr auto names(ClientDrop) {
  return std::to_array<std::string_view>(
      {"client_malformed", "client_unframed", "client_too_many_connections", "client_too_many_pending",
       "client_too_much_unread", "client_vanished", "client_too_slow", "client_mixed_up"});
}

struct ClientSocketStats {
  Counters<ClientCount> counts;
  Counters<ClientDrop> drops;
};

class ClientService {
 public:
  static constexpr size_t kMaxQueuedBytes = 64 << 10;  // For each connection.
  // Congestion stops only the connections that have output queued. Each fresh one could still take the
  // answers to all of its user's pending requests, so past this a user gets no more of those.
  static constexpr size_t kMaxUnreadPerUser = 16 << 20;
  // Then it is refused, in time for it to have waited less than two seconds.
  static constexpr Duration kLibrdmacmTimeout = 1900ms;

  ClientService(EventLoop& loop, Log& log, ConnectionQuota& quota, Resolver& resolver);
  ~ClientService();

  void listen(ListeningSocket socket, Audience audience);
  // Carries on with a connection of an earlier process, which is between two requests or has been let go.
  void adopt(Fd fd);
  // While this is off, which it is at first, librdmacm's connections are let go. Turning it off closes its
  // listeners.
  void serve_librdmacm(bool serve);

  // Closes the listeners and reads no more requests. Calls `answered` once none is pending, which may be at
  // once.
  void wind_down(std::function<void()> answered);
  // Gives up all connections, and leaves their descriptors open. Those of librdmacm stay good for a
  // successor, and with `tools_too` the others; the rest are let go. Returns how many stay good.
  size_t leave_open(bool tools_too);

  size_t connections() const { return clients_.size(); }
  size_t pending() const { return pending_; }
  const ClientSocketStats& stats() const { return stats_; }

 private:
  class Client;

  struct Entrance {
    Entrance(ClientService& service, ListeningSocket socket, Audience whose);

    Audience audience;
    Listener listener;
  };

  Client& add(Connection connection, Audience audience);
  void close_entrances(Audience audience);
  void end_pending(size_t count);

  EventLoop& loop_;
  Log& log_;
  ConnectionQuota& quota_;
  Resolver& resolver_;
  ClientSocketStats stats_;
  bool serves_librdmacm_ = false;
  size_t pending_ = 0;
  std::function<void()> answered_;
  ReaderProbe reader_probe_{loop_};
  std::list<Client> clients_;
  std::list<Entrance> entrances_;
};

}  // namespace acmd
