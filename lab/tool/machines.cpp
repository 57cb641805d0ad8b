#include "tool/machines.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/wait.h>

namespace lab {
namespace {

Fd current_network() {
  return Fd{check(open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC), "open a namespace")};
}

void set_ipv6_default(const char* name, const char* value) {
  write_text(fs::path{"/proc/sys/net/ipv6/conf/default"} / name, value);
}

std::string with_colons(View bytes) {
  std::string text;
  for (const uint8_t byte : bytes) text += fmt::format("{}{:02x}", text.empty() ? "" : ":", byte);
  return text;
}

}  // namespace

std::string ipv4_of(const Host& host) {
  return fmt::format("10.0.{}.{}", host.number >> 8, host.number & 0xFF);
}
std::string ipv6_of(const Host& host) { return fmt::format("fd00::{:x}", host.number); }

Machines::Machines(const Programs& programs, fs::path folder, std::function<void(Host&, int)> serve)
    : programs_{programs},
      folder_{std::move(folder)},
      serve_{std::move(serve)},
      own_network_{current_network()} {
  set_ipv6_default("disable_ipv6", "1");  // The bridges have nothing to say.
  // A switch has no firewall. Where br_netfilter is loaded, each copy of a broadcast would pass through one.
  for (const char* kind : {"arp", "ip", "ip6"}) {
    const fs::path setting = fmt::format("/proc/sys/net/bridge/bridge-nf-call-{}tables", kind);
    if (fs::exists(setting)) write_text(setting, "0");
  }
}

int Machines::bring_up(Host& host) {
  if (is_up(host)) return machines_.at(&host).network.get();
  const fs::path folder = folder_of(host);
  for (const char* part : {"run/lock", "etc", "log", "net", "dev/acmlab/machine"})
    fs::create_directories(folder / part);
  write_text(folder / "dev/acmlab/adapter.so", "");  // A place to mount it.
  check(unshare(CLONE_NEWNET), "make a network namespace");
  Fd network = current_network();
  // Addresses are usable at once, and no timer raises events later.
  set_ipv6_default("accept_dad", "0");
  set_ipv6_default("accept_ra", "0");
  set_ipv6_default("addr_gen_mode", "1");
  set_ipv6_default("keep_addr_on_down", "1");
  check(setns(own_network_.get(), CLONE_NEWNET), "leave a network namespace");
  ip(network, "link set lo up\n");

  Machine fresh{std::move(network)};
  create(fresh, fresh.interfaces.emplace_back(Interface{
                    "ib0", &host.main_port(), 0xFFFF, {ipv4_of(host) + "/16", ipv6_of(host) + "/64"}}));
  fresh.listener = listen_on(folder / fs::path{kHostSocket}.relative_path(), 0666);
  const Machine& machine = machines_[&host] = std::move(fresh);
  serve_(host, machine.listener.get());
  update(host);
  return machine.network.get();
}

void Machines::add_interface(Interface interface) {
  Host& host = interface.port->host();
  bring_up(host);
  Machine& machine = machines_.at(&host);
  if (std::ranges::count(machine.interfaces, interface.name, &Interface::name) > 0) {
    fail("{} has an interface {} already", host.name, interface.name);
  }
  if (interface.port->device.state != Device::State::absent) create(machine, interface);
  machine.interfaces.push_back(std::move(interface));
  update(host);
}

void Machines::create(const Machine& machine, Interface& interface) {
  if (bridges_.insert(interface.pkey).second) {
    ip(own_network_, fmt::format("link add br{:x} up type bridge mcast_snooping 0\n", interface.pkey));
  }
  std::array<uint8_t, 6> mac{kIpoibMark};
  put_be(mac, 1, 3, interface.port->index);
  put_be(mac, 4, 2, interface.pkey);
  // With different indexes at its two ends, the kernel reports a veth's carrier without delay.
  const unsigned link = ++last_link_;
  ip(own_network_,
     fmt::format("link add v{0} index {0} master br{1:x} type veth peer name {2} address {3} "
                 "netns /proc/1/fd/{4}\n",
                 link, interface.pkey, interface.name, with_colons(mac), machine.network.get()));
  // IPoIB's link-local address, from which the kernel probes for neighbours.
  const PortInfo link_local{.guid = interface.port->info.guid | 1ULL << 57};
  std::string commands = fmt::format("link set dev {0} up\naddress add {1}/64 dev {0} nodad\n",
                                     interface.name, gid_text(link_local.gid()));
  for (const auto& address : interface.addresses) {
    commands += fmt::format("address replace {} dev {}{}\n", address, interface.name,
                            address.find(':') == std::string::npos ? "" : " nodad");
  }
  interface.link = link;
  ip(machine.network, commands);
}

void Machines::update(const Host& host) {
  if (!is_up(host)) return;
  Machine& machine = machines_.at(&host);
  update_device_files(host);
  std::string commands;
  for (Interface& interface : machine.interfaces) {
    const Port& port = *interface.port;
    if (port.device.state == Device::State::absent || port.info.ethernet) {
      if (interface.link != 0) commands += fmt::format("link delete v{}\n", std::exchange(interface.link, 0));
      fs::remove_all(folder_of(host) / "net" / interface.name);
      continue;
    }
    if (interface.link == 0) create(machine, interface);
    describe(interface);
    commands += fmt::format("link set v{} {}\n", interface.link, port.plugged ? "up" : "down");
  }
  ip(own_network_, commands);
}

// The host's /sys/class/net, where ibacm looks.
void Machines::describe(const Interface& interface) const {
  const fs::path folder = folder_of(interface.port->host()) / "net" / interface.name;
  fs::create_directory(folder);
  write_text(folder / "type", "32\n");
  write_text(folder / "pkey", fmt::format("{:#06x}\n", interface.pkey));
  write_text(folder / "address",
             fmt::format("00:00:00:{:02x}:{}\n", kIpoibQpn, with_colons(interface.port->info.gid())));
}

// As under udev, the folder exists only while it has entries.
void Machines::update_device_files(const Host& host) const {
  const fs::path folder = folder_of(host) / "dev/infiniband";
  const auto show = [&folder](const std::string& name, const Device& device) {
    if (device.state == Device::State::absent) {
      fs::remove(folder / name);
    } else if (!fs::exists(folder / name)) {
      fs::create_directory(folder);
      write_text(folder / name, "");
    }
  };
  for (unsigned umads = 0; const Device* device : host.devices) {
    for (size_t i = 0; i < device->ports.size(); ++i) show(fmt::format("umad{}", umads++), *device);
    show(fmt::format("uverbs{}", device->info.index), *device);
  }
  rmdir(folder.c_str());
}

void Machines::ip(const Fd& network, const std::string& commands) const {
  const Fd input{memfd_create("ip", MFD_CLOEXEC)}, output{memfd_create("ip", MFD_CLOEXEC)};
  check(pwrite(input.get(), commands.data(), commands.size(), 0), "run ip");
  const pid_t child = spawn({programs_.ip, "-batch", "-"}, {input.get(), output.get(), output.get()}, [&] {
    if (setns(network.get(), CLONE_NEWNET) < 0) _exit(EXIT_FAILURE);
  });
  int status = 0;
  waitpid(child, &status, 0);
  if (status == 0) return;
  const std::string complaint = read_text(fmt::format("/proc/self/fd/{}", output.get()));
  fail("cannot set up a host's network: {}", printable(complaint.substr(0, complaint.find('\n'))));
}

}  // namespace lab
