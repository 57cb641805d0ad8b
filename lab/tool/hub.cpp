#include "tool/hub.h"

namespace lab {
namespace {

std::vector<std::string> words_in(const Message& message) {
  std::vector<std::string> words(1);
  for (const uint8_t byte : message.body()) {
    byte == 0 ? void(words.emplace_back()) : words.back().push_back(static_cast<char>(byte));
  }
  words.pop_back();
  return words;
}

Port* working_port(const Host& host, PortName name) {
  for (const Device* device : host.devices) {
    if (device->info.handle == name.device && device->state == Device::State::working &&
        name.port - 1 < device->ports.size()) {
      return device->ports[name.port - 1];
    }
  }
  return nullptr;
}

void remember(std::vector<std::weak_ptr<Connection>>& list, Connection& connection) {
  std::erase_if(list, [](const auto& entry) { return entry.expired(); });
  list.push_back(connection.weak_from_this());
}

}  // namespace

Hub::Hub(Loop& event_loop, Topology topology, const Programs& programs, const fs::path& folder)
    : loop{event_loop},
      fabric{std::move(topology)},
      subnet{loop, fabric, mads, programs, folder},
      machines{programs, folder,
               [this](Host& host, int listener) {
                 accept_on(loop, listener, [this, &host](Connection& connection, const Message& message) {
                   if (!serve_adapter(host, connection, message)) connection.send(Op::failure);
                 });
               }},
      control_{listen_on(folder / kControlSocket, 0600)} {
  accept_on(loop, control_.get(), [this](Connection& client, const Message& message) {
    commands_.emplace_back(client.shared_from_this(), words_in(message));
  });
}

void Hub::run_commands() {
  for (; !commands_.empty(); commands_.pop_front()) {
    loop.step(0s);  // What was sent before the command counts before it.
    auto& [client, words] = commands_.front();
    try {
      if (const auto output = run_command(*this, *client, Words{words}))
        client->send(Op::reply, text_bytes(*output));
    } catch (const std::exception& error) {
      client->send(Op::failure, text_bytes(error.what()));
    }
  }
}

bool Hub::serve_adapter(Host& host, Connection& connection, const Message& message) {
  const auto reply = [&connection](View body = {}) {
    connection.send(Op::reply, body);
    return true;
  };
  switch (message.op) {
    case Op::list_devices: {
      std::vector<DeviceInfo> present;
      for (const Device* device : host.devices) {
        if (device->state != Device::State::absent) present.push_back(device->info);
      }
      return reply({reinterpret_cast<const uint8_t*>(present.data()), present.size() * sizeof(DeviceInfo)});
    }
    case Op::query_gid: {
      const auto index = message.as<uint32_t>();
      return index < fabric.ports.size() && reply(fabric.ports[index].info.gid());
    }
    case Op::register_agent: return mads.register_agent(message.as<AgentInfo>()) && reply();
    case Op::unregister_agent: mads.unregister_agent(message.as<AgentInfo>()); return reply();
    case Op::violation: ledger.violation(host, words_in(message)); return reply();
    default: break;
  }
  Port* port = working_port(host, message.as<PortName>());
  if (!port) return false;
  return message.op == Op::query_port ? reply(bytes_of(port->info))
                                      : open_stream(message.op, *port, connection);
}

bool Hub::open_stream(Op op, Port& port, Connection& connection) {
  uint32_t id = 0;
  if (op == Op::open_events) {
    remember(port.device.listeners, connection);
  } else if (op == Op::open_mads) {
    id = mads.open(connection, port);
  } else if (op == Op::open_queue_pair) {
    id = datagrams.open(connection, port.device);
  } else {
    return false;
  }
  remember(port.device.streams, connection);
  connection.send(Op::reply, bytes_of(id));
  return true;
}

}  // namespace lab
