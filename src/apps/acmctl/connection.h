// acmctl's end of the control socket.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "apps/acmctl/command.h"
#include "base/fd.h"
#include "base/time.h"
#include "protocol/control.h"

namespace acmd {

class ControlClient {
 public:
  using ItemHandler = std::function<void(Json& item)>;

  static constexpr std::chrono::seconds kTimeout = 15s;

  static OrStop<ControlClient> connect(const Globals& globals, std::chrono::seconds timeout = kTimeout);

  // Sends {"command": ..., ARGUMENTS}, hands over each item as it comes, and returns the result.
  OrStop<Json> ask(Json request, const ItemHandler& on_item = {});
  // Sends the request once for each share of `destinations` that fits into one.
  OrStop<void> ask_in_batches(const Json& request, const std::vector<Address>& destinations,
                              const ItemHandler& on_item, const ItemHandler& on_result);
  // A daemon that is silent for this long counts as none. Zero waits for ever.
  void set_timeout(std::chrono::seconds timeout);

 private:
  ControlClient(Fd socket, std::chrono::seconds timeout) : socket_(std::move(socket)), timeout_(timeout) {}
  OrStop<std::string> read_line();

  Fd socket_;
  std::chrono::seconds timeout_;
  std::string buffer_;
  size_t consumed_ = 0;
};

// One request, on a connection of its own.
OrStop<Json> ask_daemon(const Globals& globals, Json request, const ControlClient::ItemHandler& on_item = {});

}  // namespace acmd
