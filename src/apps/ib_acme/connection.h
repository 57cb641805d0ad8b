// ib_acme's connection to one daemon.
#pragma once

#include <memory>
#include <string>

#include "client/channel.h"

namespace acmd::acme {

// What ibacm's ib_acme returns, and prints as its status, for most failures.
inline constexpr int kFailed = -1;

class Connection {
 public:
  struct Refusal {
    int status = kFailed;
    std::string message;
  };

  // `service` is the path of a socket, or a host that listens on the TCP port named in `run_dir`.
  static Result<std::unique_ptr<Connection>, Refusal> open(const std::string& service,
                                                           const std::string& run_dir);
  Connection(const std::string& name, Fd socket);

  // Printable.
  const std::string& name() const { return name_; }

  // Waits as long as it takes. A failure is an errno value.
  template <class Reply>
  Result<Reply, int> ask(const acm::Request& request) {
    return exchange(request).map([](acm::Reply&& reply) { return std::get<Reply>(std::move(reply)); });
  }

 private:
  Result<acm::Reply, int> exchange(const acm::Request& request);
  Result<Fd, int> take_socket();

  std::string name_;
  Fd socket_;
  client::Poller poller_;
  client::Channel channel_;
};

}  // namespace acmd::acme
