// The commands that a running lab takes.
#include <arpa/inet.h>
#include <net/if.h>

#include <set>

#include "tool/hub.h"
#include "tool/listing.h"

namespace lab {
namespace {

using Memory = Subnet::Memory;

std::vector<Port*> take_ports(Hub& hub, Words& words) {
  std::vector<Port*> ports;
  do std::ranges::copy(hub.fabric.find_ports(words.operand("a host or port")), std::back_inserter(ports));
  while (!words.empty());
  return ports;
}

Gid parse_gid(const std::string& text) {
  Gid gid;
  if (inet_pton(AF_INET6, text.c_str(), gid.data()) != 1) fail("'{}' is not a GID", printable(text));
  return gid;
}

void set_plugged(Hub& hub, const std::vector<Port*>& ports, bool plugged) {
  for (Port* port : ports) {
    const bool usable = port->cable && port->device.state == Device::State::working && !port->info.ethernet;
    if (port->plugged == plugged || (plugged && !usable)) continue;
    hub.subnet.set_link(*port, plugged);
    port->plugged = plugged;
    hub.fabric.set_state(*port, plugged ? IBV_PORT_INIT : IBV_PORT_DOWN);
    hub.datagrams.leave_all(*port);
    hub.machines.update(port->host());
  }
  hub.subnet.sweep();
}

void stop_device(Hub& hub, Device& device, Device::State state) {
  if (std::exchange(device.state, state) == Device::State::working) device.raise(IBV_EVENT_DEVICE_FATAL, 0);
  for (const auto& stream : std::exchange(device.streams, {})) {
    if (const auto connection = stream.lock()) connection->close();
  }
  hub.machines.update(device.host);
  set_plugged(hub, device.ports, false);
}

void change_device(Hub& hub, Words& words) {
  const std::string action = words.operand("add, remove, fail, hang or resume");
  Device& device = hub.fabric.find_ports(words.operand("a device")).front()->device;
  words.finish();
  for (Port* const port : device.ports) port->info.hung = action == "hang";
  if (action == "hang" || action == "resume") return;
  if (action == "remove") return stop_device(hub, device, Device::State::absent);
  if (action == "fail") {
    if (device.state == Device::State::absent) fail("the device has been removed");
    return stop_device(hub, device, Device::State::failed);
  }
  if (action != "add") fail("expected add, remove, fail, hang or resume, not '{}'", printable(action));
  if (device.state == Device::State::working) fail("the device is there already");
  if (device.state == Device::State::failed) stop_device(hub, device, Device::State::absent);
  device.state = Device::State::working;
  device.info.handle = hub.fabric.new_handle();
  hub.machines.update(device.host);
  set_plugged(hub, device.ports, true);
}

void change_sm(Hub& hub, Words& words) {
  const Memory memory = words.flag("--keep") ? Memory::kept : Memory::fresh;
  const std::string action = words.operand("start, stop, restart or failover");
  words.finish();
  if (action != "start" && action != "stop" && action != "restart" && action != "failover") {
    fail("expected start, stop, restart or failover, not '{}'", printable(action));
  }
  if (action == "failover") hub.subnet.move_sm();
  if (action != "start") hub.subnet.stop_sm(memory);
  if (action != "stop") hub.subnet.start_sm(memory);
}

// OpenSM reads some settings only when it starts. With its memory kept, no host is told that it did.
void while_sm_is_stopped(Hub& hub, Memory memory, const std::function<void()>& change) {
  if (!hub.subnet.sm_running()) return change();
  hub.subnet.stop_sm(memory);
  try {
    change();
  } catch (const std::runtime_error&) {
    hub.subnet.start_sm(memory);
    throw;
  }
  hub.subnet.start_sm(memory);
}

void move_lid(Hub& hub, Words& words) {
  const auto lid = words.number("--to", kFirstMulticastLid - 1);
  const auto ports = take_ports(hub, words);
  if (lid && ports.size() > 1) fail("--to takes one port");
  while_sm_is_stopped(hub, Memory::kept, [&] {
    for (const Port* port : ports) hub.subnet.assign_lid(*port, static_cast<uint16_t>(lid.value_or(0)));
  });
}

void change_prefix(Hub& hub, Words& words) {
  const std::string text = words.operand("the prefix");
  words.finish();
  const uint64_t prefix = text.find(':') == std::string::npos
                              ? parse_number(text, "the prefix", UINT64_MAX, 16)
                              : get_be(parse_gid(text), 0, 8);
  if (prefix == 0 || prefix >> 56 == 0xFF) fail("'{}' is no unicast prefix", printable(text));
  while_sm_is_stopped(hub, Memory::fresh, [&] { hub.subnet.prefix = prefix; });
  for (const Host& host : hub.fabric.hosts) hub.machines.update(host);
}

void change_routing(Hub& hub, Words& words) {
  const std::string engine = words.operand("the routing engine");
  words.finish();
  const std::set<std::string> known{"minhop", "updn", "dnup",   "ftree", "dor",
                                    "lash",   "sssp", "dfsssp", "nue"};
  if (!known.contains(engine)) {
    fail("expected minhop, updn, dnup, ftree, dor, lash, sssp, dfsssp or nue, not '{}'", printable(engine));
  }
  while_sm_is_stopped(hub, Memory::kept, [&] { hub.subnet.routing = engine; });
}

void change_trunk(Hub& hub, Words& words) {
  const std::string action = words.operand("unplug or replug"), name = words.operand("a switch");
  const auto number = static_cast<unsigned>(parse_number(words.operand("its port"), "the port", 254));
  words.finish();
  if (action != "unplug" && action != "replug")
    fail("expected unplug or replug, not '{}'", printable(action));
  const Topology& nodes = hub.fabric.topology;
  const auto node = std::ranges::find_if(
      nodes, [&](const Node& each) { return each.is_switch && each.description == name; });
  if (node == nodes.end()) fail("there is no switch '{}'", printable(name));
  const auto cable = number < node->cables.size() ? node->cables[number] : std::nullopt;
  if (!cable || !nodes[cable->node].is_switch) fail("port {} of that switch leads to no other", number);
  const auto index = static_cast<size_t>(node - nodes.begin());
  hub.subnet.set_link(index, number, action == "replug");
  hub.fabric.set_trunk(index, number, action == "replug");
  hub.subnet.sweep();
}

void set_phantoms(Hub& hub, const std::string& text) {
  std::unordered_map<uint16_t, Gid> phantoms;
  for (const std::string& line : split(text, "\n")) {
    const auto words = split(line, " \t");
    if (words.size() != 2) fail("expected a LID and a GID, not '{}'", printable(line));
    const auto lid = static_cast<uint16_t>(parse_number(words[0], "a LID", kFirstMulticastLid - 1));
    if (hub.fabric.port_at(lid) || !phantoms.emplace(lid, parse_gid(words[1])).second)
      fail("LID {} is taken", lid);
  }
  hub.fabric.phantoms = std::move(phantoms);
}

void make_ethernet(Hub& hub, Words& words) {
  const auto ports = take_ports(hub, words);
  set_plugged(hub, ports, false);
  for (Port* port : ports) {
    port->info = {
        .guid = port->info.guid, .width = port->info.width, .speed = port->info.speed, .ethernet = true};
    hub.fabric.set_state(*port, IBV_PORT_ACTIVE);
    hub.machines.update(port->host());
  }
}

void raise_event(Hub& hub, Words& words) {
  static const std::map<std::string, ibv_event_type> kEvents{
      {"port-active", IBV_EVENT_PORT_ACTIVE},     {"port-error", IBV_EVENT_PORT_ERR},
      {"lid-change", IBV_EVENT_LID_CHANGE},       {"pkey-change", IBV_EVENT_PKEY_CHANGE},
      {"gid-change", IBV_EVENT_GID_CHANGE},       {"sm-change", IBV_EVENT_SM_CHANGE},
      {"reregister", IBV_EVENT_CLIENT_REREGISTER}};
  const std::string name = words.operand("the event");
  if (!kEvents.contains(name)) fail("there is no event '{}'; see acmlab --help", printable(name));
  for (const Port* port : take_ports(hub, words)) port->raise(kEvents.at(name));
}

void check_address(const std::string& text) {
  const size_t slash = text.find('/');
  const bool ipv6 = text.find(':') != std::string::npos;
  Gid ignored;
  if (slash == std::string::npos ||
      inet_pton(ipv6 ? AF_INET6 : AF_INET, text.substr(0, slash).c_str(), ignored.data()) != 1) {
    fail("'{}' is not an address such as 10.1.0.1/16", printable(text));
  }
  parse_number(text.substr(slash + 1), "a prefix length", ipv6 ? 128 : 32);
}

void add_interface(Hub& hub, Words& words) {
  const uint64_t pkey =
      parse_number(words.option("--pkey").value_or("ffff"), "--pkey", 0xFFFF, 16) | kFullMember;
  const Port& port = hub.fabric.find_port(words.operand("a host or port"));
  Interface interface { words.operand("the interface's name"), &port, static_cast<uint16_t>(pkey) };
  if (interface.name.size() >= IFNAMSIZ || !is_plain_name(interface.name)) {
    fail("'{}' is no name for an interface", printable(interface.name));
  }
  while (!words.empty()) check_address(interface.addresses.emplace_back(words.operand("an address")));
  hub.machines.add_interface(std::move(interface));
}

void inject(Hub& hub, Words& words) {
  Datagram datagram{
      .source_qpn = static_cast<uint32_t>(words.number("--source-qpn", kMulticastQpn).value_or(0xFF)),
      .dest_qpn = static_cast<uint32_t>(words.number("--qpn", kMulticastQpn).value_or(0)),
      .qkey = static_cast<uint32_t>(words.number("--qkey", UINT32_MAX).value_or(kManagementQKey)),
      .slid = static_cast<uint16_t>(words.number("--slid", 0xFFFF).value_or(0)),
      .pkey =
          static_cast<uint16_t>(parse_number(words.option("--pkey").value_or("ffff"), "--pkey", 0xFFFF, 16)),
      .has_grh = !words.flag("--no-grh")};
  if (const auto sgid = words.option("--sgid")) datagram.sgid = parse_gid(*sgid);
  const Port& from = hub.fabric.find_port(words.operand("the sender"));
  const std::string destination = words.operand("the destination");
  const Bytes payload = from_hex(words.operand("the data"));
  words.finish();
  if (payload.size() > kMtu) fail("a datagram holds at most {} bytes", kMtu);
  if (inet_pton(AF_INET6, destination.c_str(), datagram.dgid.data()) == 1) {
    datagram.dest_qpn = kMulticastQpn;
  } else {
    const Port& to = hub.fabric.find_port(destination);
    if (!to.active()) fail("{} is not active", to.name());
    datagram.dgid = to.info.gid();
    datagram.dlid = to.info.lid;
  }
  hub.datagrams.inject(from, datagram, payload);
}

std::string list_hosts(Hub& hub, Words& words) {
  const bool json = words.flag("--json");
  std::vector<const Host*> hosts;
  if (words.empty()) {
    for (const Host& host : hub.fabric.hosts) hosts.push_back(&host);
  }
  while (!words.empty()) hosts.push_back(&hub.fabric.host(words.operand("a host")));
  return json ? hosts_json(hosts, hub.datagrams) : hosts_table(hosts);
}

std::string show_stats(Hub& hub, Words& words) {
  const bool json = words.flag("--json"), reset = words.flag("--reset");
  words.finish();
  std::string output = json ? hub.ledger.json() : hub.ledger.text();
  if (reset) hub.ledger.reset();
  return output;
}

std::string ask_sa(Hub& hub, Words& words) {
  const Port& port = hub.fabric.find_port(words.operand("a host or port"));
  Bytes mad = from_hex(words.operand("the MAD"));
  words.finish();
  return to_hex(hub.mads.ask(port, std::move(mad))) + '\n';
}

// Those that print nothing.
void change(Hub& hub, const std::string& name, Words& words) {
  if (name == "unplug" || name == "replug") return set_plugged(hub, take_ports(hub, words), name == "replug");
  if (name == "drop" || name == "duplicate" || name == "delay" || name == "refuse" || name == "cut") {
    return hub.faults.add(name, words, hub.fabric);
  }
  if (name == "device") return change_device(hub, words);
  if (name == "sm") return change_sm(hub, words);
  if (name == "move-lid") return move_lid(hub, words);
  if (name == "prefix") return change_prefix(hub, words);
  if (name == "routing") return change_routing(hub, words);
  if (name == "trunk") return change_trunk(hub, words);
  if (name == "ethernet") return make_ethernet(hub, words);
  if (name == "event") return raise_event(hub, words);
  if (name == "interface") return add_interface(hub, words);
  if (name == "inject") return inject(hub, words);
  // For these three, the command line has put the file's text in the place of its name.
  if (name == "partitions") return hub.subnet.set_partitions(words.program().at(0));
  if (name == "phantoms") return set_phantoms(hub, words.program().at(0));
  if (name == "qos") {
    return hub.subnet.set_qos(words.program().empty() ? std::nullopt : std::optional{words.program()[0]});
  }
  if (name == "up") {
    for (const Port* port : take_ports(hub, words)) hub.machines.bring_up(port->host());
  } else if (name == "require-grh") {
    for (Port* port : take_ports(hub, words)) port->info.grh_required = true;
  } else if (name == "heal") {
    words.finish();
    hub.faults.clear();
  } else {
    fail("there is no command '{}'; see acmlab --help", printable(name));
  }
}

}  // namespace

std::optional<std::string> run_command(Hub& hub, Connection& client, Words words) {
  const std::string name = words.operand("the command");
  if (name == "hosts") return list_hosts(hub, words);
  if (name == "stats") return show_stats(hub, words);
  if (name == "sa") return ask_sa(hub, words);
  if (name == "exec") {
    client.send_descriptor(hub.machines.bring_up(hub.fabric.host(words.operand("a host"))));
    return std::nullopt;
  }
  if (name == "capture") {
    words.finish();
    hub.ledger.capture(client);
  } else {
    change(hub, name, words);
  }
  return "";
}

}  // namespace lab
