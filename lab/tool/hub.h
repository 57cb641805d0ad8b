// The running lab: one thread that stands between all hosts' programs and the SM.
#pragma once

#include "tool/machines.h"

namespace lab {

constexpr const char* kControlSocket = "control.sock";

class Hub {
 public:
  Hub(Loop& event_loop, Topology topology, const Programs& programs, const fs::path& folder);

  // Runs the commands that have arrived, one at a time.
  void run_commands();

  Loop& loop;
  Fabric fabric;
  Faults faults;
  Ledger ledger;
  Datagrams datagrams{loop, fabric, faults, ledger};
  Mads mads{loop, fabric, faults, ledger, datagrams};
  Subnet subnet;
  Machines machines;

 private:
  bool serve_adapter(Host& host, Connection& connection, const Message& message);
  bool open_stream(Op op, Port& port, Connection& connection);

  Fd control_;
  std::deque<std::pair<std::shared_ptr<Connection>, std::vector<std::string>>> commands_;
};

// Returns what to print, or nothing where the command has answered `client` itself.
std::optional<std::string> run_command(Hub& hub, Connection& client, Words words);

}  // namespace lab
