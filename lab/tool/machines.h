// What makes a host a machine: its folder, its device files, its network namespace and its IPoIB stand-ins.
// All are made on first use, so that thousands of hosts cost nothing.
#pragma once

#include <set>

#include "tool/subnet.h"

namespace lab {

struct Interface {
  std::string name;
  const Port* port;
  uint16_t pkey;
  std::vector<std::string> addresses;
  unsigned link = 0;  // Names the bridge's end of the veth pair; 0 while the device is absent.
};

std::string ipv4_of(const Host& host);
std::string ipv6_of(const Host& host);

class Machines {
 public:
  // `serve` is given each new machine's listening socket.
  Machines(const Programs& programs, fs::path folder, std::function<void(Host&, int)> serve);

  // Returns the host's network namespace.
  int bring_up(Host& host);
  bool is_up(const Host& host) const { return machines_.contains(&host); }
  void add_interface(Interface interface);
  // Brings the files and interfaces of a host that is up in line with its devices and ports.
  void update(const Host& host);

 private:
  struct Machine {
    Fd network, listener;
    std::vector<Interface> interfaces;
  };

  fs::path folder_of(const Host& host) const { return folder_ / "hosts" / host.name; }
  void update_device_files(const Host& host) const;
  void create(const Machine& machine, Interface& interface);
  void describe(const Interface& interface) const;
  void ip(const Fd& network, const std::string& commands) const;

  const Programs& programs_;
  fs::path folder_;
  std::function<void(Host&, int)> serve_;
  Fd own_network_;
  std::map<const Host*, Machine> machines_;
  std::set<uint16_t> bridges_;
  unsigned last_link_ = 1000;
};

}  // namespace lab
