#include "server/clients/client_service.h"

#include <limits>

#include "server/librdmacm/connections.h"

namespace acmd {

ClientService::ClientService(EventLoop& loop, Log& log, ConnectionQuota& quota, Resolver& resolver)
    : quota_(quota), context_{loop, log, resolver} {}

ClientService::~ClientService() { leave_open(false); }

ClientService::Entrance::Entrance(ClientService& service, ListeningSocket socket, Audience whose)
    : audience(whose),
      listener(service.context_.loop, service.context_.log, service.quota_, std::move(socket),
               [&service, whose](Connection connection) {
                 service.context_.stats.counts.add(ClientCount::connections);
                 service.add(std::move(connection), whose);
               }) {}

void ClientService::listen(ListeningSocket socket, Audience audience) {
  entrances_.emplace_back(*this, std::move(socket), audience);
}

void ClientService::adopt(Fd fd) {
  context_.stats.counts.add(ClientCount::inherited_connections);
  const Peer peer = Peer::of(fd.get());
  const Audience audience = open_to_librdmacm(fd.get()) ? Audience::librdmacm : Audience::tools;
  add({std::move(fd), peer, quota_.readmit(peer.requester)}, audience).carry_on();
}

void ClientService::serve_librdmacm(ClientContext::Filter declines) {
  if (declines && !context_.declines && !context_.reader_probe.works()) {
    context_.log.warning(
        Topic::daemon,
        "this kernel does not show whether a program on librdmacm's socket still waits: after a "
        "signal, it may take one question's path for the next");
  }
  context_.declines = std::move(declines);
  if (context_.declines) return;
  close_entrances(Audience::librdmacm);
  for (ClientConnection& client : clients_) {
    if (client.of_librdmacm()) client.let_go();
  }
}

void ClientService::close_entrances(Audience audience) {
  for (Entrance& entrance : entrances_) {
    if (entrance.audience != audience) continue;
    bar_newcomers(entrance.listener.fd(), ::getpid());
    entrance.listener.accept_up_to(std::numeric_limits<uint16_t>::max());
  }
  entrances_.remove_if([&](const Entrance& entrance) { return entrance.audience == audience; });
}

void ClientService::wind_down(std::function<void()> answered) {
  close_entrances(Audience::librdmacm);
  close_entrances(Audience::tools);
  for (ClientConnection& client : clients_) client.stop_reading();
  if (pending() == 0) return answered();
  context_.on_none_pending = std::move(answered);
}

size_t ClientService::leave_open(bool tools_too) {
  context_.on_none_pending = nullptr;
  close_entrances(Audience::librdmacm);
  size_t good = 0;
  // One at a time, since each takes a second descriptor for a moment.
  for (; !clients_.empty(); clients_.pop_front()) {
    if (ClientConnection& client = clients_.front(); client.leave_open(tools_too || client.of_librdmacm()))
      ++good;
  }
  return good;
}

ClientConnection& ClientService::add(Connection connection, Audience audience) {
  const auto place = clients_.emplace(clients_.end(), context_, std::move(connection), audience);
  place->on_closed([this, place] { clients_.erase(place); });
  if (place->of_librdmacm() && !context_.declines) place->let_go();
  return *place;
}

}  // namespace acmd
