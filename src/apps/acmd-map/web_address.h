// Where the publisher listens, and by which URLs hosts may reach it there.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/log.h"
#include "config/options.h"
#include "ib/port.h"
#include "interfaces/ip_stack.h"
#include "io/socket.h"

namespace acmd::publisher {

inline constexpr uint16_t kDefaultWebPort = 9126;

class WebAddress {
 public:
  // With no address it listens on all. With no port it takes the default or, where that is taken, any.
  static Result<WebAddress> open(const ListenAddress& wanted, Log& log);

  int socket() const { return socket_.fd.get(); }
  // Reads the host's addresses again.
  void refresh(Guid port);
  // The port's IPoIB addresses in that partition, those in the default one, and then those of other networks.
  std::vector<std::string> urls(PKey partition) const;

 private:
  ListeningSocket socket_;
  uint16_t port_ = 0;
  Address only_;
  bool has_ipv6_ = false;
  std::vector<InterfaceAddress> addresses_;  // With no P_Key where it is not of IPoIB.
};

}  // namespace acmd::publisher
