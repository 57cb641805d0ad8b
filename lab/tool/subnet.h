// ibsim and OpenSM. OpenSM sweeps only when told to, so an idle lab is quiet, and each change is complete
// when its call returns.
#pragma once

#include "tool/mads.h"

namespace lab {

struct Programs {
  fs::path ibsim, opensm, ip, umad2sim, tap, adapter;

  // Says which one is missing.
  static Programs find();
};

class Subnet {
 public:
  enum class Memory { fresh, kept };  // Whether a new SM restores memberships and subscriptions.

  Subnet(Loop& loop, const Fabric& fabric, Mads& mads, const Programs& programs, const fs::path& folder);

  bool sm_running() const { return sm_ != 0; }
  void start_sm(Memory memory);
  void stop_sm(Memory memory);
  // The next SM starts on this port, which must be its adapter's first.
  void prefer_for_sm(const Port& port);
  // The next SM starts on another node.
  void move_sm();
  // Makes a running SM look at the fabric and its files again.
  void sweep();
  void set_link(const Port& port, bool plugged) { set_link(port.device.node, port.number, plugged); }
  void set_link(size_t node, unsigned number, bool plugged);
  // These two keep the old file where OpenSM rejects the new one.
  void set_partitions(const std::string& text);
  void set_qos(const std::optional<std::string>& text);
  // With the SM stopped. LID 0 means a free one.
  void assign_lid(const Port& port, uint16_t lid);

  uint64_t prefix = PortInfo{}.prefix;
  unsigned lmc = 0;
  std::string routing = "minhop";

 private:
  std::string console(const std::string& line);
  void write_options(bool reregister);
  void read_log();
  void await_sweep(bool signalled);
  void replace_file(const char* name, const std::optional<std::string>& text);

  Loop& loop_;
  Mads& mads_;
  const Programs& programs_;
  fs::path folder_;
  Fd to_ibsim_, from_ibsim_, from_sm_, sm_log_;
  std::vector<size_t> sm_nodes_;  // The first is in use.
  pid_t sm_ = 0;
  std::string partial_line_, complaint_;
  bool swept_ = false;
};

}  // namespace lab
