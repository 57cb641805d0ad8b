#include "config/options.h"

namespace acmd {

std::string ListenAddress::to_string() const {
  return address.type() == Address::Type::ipv6 ? fmt::format("[{}]:{}", address, port)
                                               : fmt::format("{}:{}", address, port);
}

std::optional<TcpService> Options::tcp_service() const {
  // The original option file has a port and no mode. Its tools get loopback, and librdmacm keeps to the unix
  // socket, where the daemon knows who is asking.
  if (server_mode ? server_mode == ServerMode::unix_only : !server_port) return std::nullopt;
  return TcpService{.port = server_port.value_or(TcpService::kDefaultPort),
                    .all_addresses = server_mode == ServerMode::open,
                    .published = server_mode.has_value()};
}

}  // namespace acmd
