// acmctl's end of the control socket.
#pragma once

#include <functional>
#include <string>

#include "apps/acmctl/command.h"
#include "base/fd.h"
#include "base/time.h"
#include "protocol/control.h"

namespace acmd {

class ControlClient {
 public:
  using ItemHandler = std::function<void(Json& item)>;

  static OrStop<ControlClient> connect(const Globals& globals);

  // Sends {"command": ..., ARGUMENTS}, hands over each item as it comes, and returns the result.
  OrStop<Json> ask(Json request, const ItemHandler& on_item = {});
  // For answers that may be long in coming. Otherwise a daemon that is silent for 10 s counts as none.
  void wait_without_limit();

 private:
  explicit ControlClient(Fd socket) : socket_(std::move(socket)) {}
  OrStop<std::string> read_line();

  Fd socket_;
  std::string buffer_;
  size_t consumed_ = 0;
};

// One request, on a connection of its own.
OrStop<Json> ask_daemon(const Globals& globals, Json request, const ControlClient::ItemHandler& on_item = {});

}  // namespace acmd
