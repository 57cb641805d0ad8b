// libibumad. The hub matches replies, retries and times out; the checks that the kernel makes during a
// call are here. Calls that only fill in a header are left to the real library.
#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include <atomic>
#include <map>
#include <set>

#include "adapter/hub.h"
#include "wire/mad.h"

using namespace lab;  // NOLINT(google-build-using-namespace): the library's calls are global.

namespace {

struct MadFile {
  Stream stream;
  uint32_t device = 0;
  std::array<std::optional<AgentInfo>, kMaxAgents> agents;
  std::set<std::pair<uint32_t, uint32_t>> in_flight;  // Agent, and its half of the transaction ID.

  const AgentInfo* agent(int id) const {
    const auto index = static_cast<size_t>(id);
    if (index >= kMaxAgents) return nullptr;
    const auto& slot = agents[index];
    return slot ? &*slot : nullptr;
  }
};

std::map<int, MadFile>& mad_files() {
  static auto& files = *new std::map<int, MadFile>;
  return files;
}

MadFile* find_file(int fd) {
  const auto found = mad_files().find(fd);
  return found == mad_files().end() ? nullptr : &found->second;
}

// The library's header has no P_Key index until it has opened a port.
std::atomic<bool> port_opened = false;

int add_agent(int fd, AgentInfo agent) {
  const auto lock = lock_adapter();
  MadFile* file = find_file(fd);
  if (!file) return -(errno = EBADF);
  if (!class_has_oui(agent.mgmt_class)) {
    agent.oui = 0;
  } else if (agent.oui == 0) {
    return -(errno = EINVAL);
  }
  const auto slot = std::ranges::find(file->agents, false, &std::optional<AgentInfo>::has_value);
  if (slot == file->agents.end()) return -(errno = ENOMEM);
  agent.file = file->stream.id;
  agent.id = static_cast<uint32_t>(slot - file->agents.begin());
  Message reply;
  if (!call(Op::register_agent, bytes_of(agent), reply)) return -(errno = EINVAL);
  *slot = agent;
  return static_cast<int>(agent.id);
}

int add_agent_for(int fd, AgentInfo agent, const long* methods) {
  if (methods) memcpy(agent.methods.data(), methods, sizeof agent.methods);
  const int id = add_agent(fd, agent);
  return id < 0 ? -EPERM : id;
}

int check_mad(MadFile& file, const ib_user_mad& header, View mad) {
  constexpr size_t kRmppHeader = 36;
  const AgentInfo* agent = file.agent(static_cast<int>(header.agent_id));
  if (!agent) return violation("mad", "umad_send with an agent that is not registered");
  if (mad.size() < kRmppHeader) return violation("mad", "umad_send of less than a header");
  if (mad.size() > kMadSize && !(agent->rmpp && rmpp_active(mad))) {
    return violation("mad", "umad_send of more than 256 bytes without RMPP");
  }
  if (header.addr.pkey_index >= kPKeyTableSize) {
    return violation("address", "umad_send with a P_Key index that does not exist");
  }
  // The kernel sends these, and nobody receives them.
  if (mad_class(mad) == UMAD_CLASS_SUBN_ADM &&
      (be32toh(header.addr.qpn) != 1 || be32toh(header.addr.qkey) >> 31 == 0)) {
    violation("address", "umad_send to the SA with the wrong queue pair or Q_Key");
  }
  if (is_response(mad)) return 0;
  const std::pair transaction{header.agent_id, static_cast<uint32_t>(mad_tid(mad))};
  if (file.in_flight.contains(transaction)) {
    return violation("mad", "umad_send with a transaction ID that is in flight");
  }
  if (header.timeout_ms != 0) file.in_flight.insert(transaction);
  return 0;
}

// The kernel's read(): 0, or an error number.
int read_mad(int fd, ib_user_mad& out, int& length) {
  const auto lock = lock_adapter();
  MadFile* file = find_file(fd);
  if (!file) return EBADF;
  Message message;
  const Io result = try_receive(fd, message, MSG_PEEK);
  if (result != Io::done) return result == Io::again ? EAGAIN : EIO;
  const size_t size = message.size - kUmadHeader, room = static_cast<size_t>(std::max(length, 0));
  if (room < std::min(size, kMadSize)) return violation("mad", "umad_recv with room for less than one MAD");
  if (room < size) {
    memcpy(&out, message.start.data(), kUmadHeader + kMadSize);
    return ENOSPC;
  }
  message.copy_to(&out);
  recv(fd, nullptr, 0, MSG_DONTWAIT);
  length = static_cast<int>(size);
  const View mad = message.head().subspan(kUmadHeader);
  if (out.status != 0 || is_response(mad)) {
    file->in_flight.erase({out.agent_id, static_cast<uint32_t>(mad_tid(mad))});
  }
  return 0;
}

}  // namespace

int umad_init() { return 0; }
int umad_done() { return 0; }
size_t umad_size() { return port_opened ? kUmadHeader : kUmadHeader - 8; }
void* umad_get_mad(void* umad) { return static_cast<uint8_t*>(umad) + umad_size(); }
int umad_get_pkey(void* umad) { return port_opened ? static_cast<ib_user_mad*>(umad)->addr.pkey_index : 0; }
int umad_set_pkey(void* umad, int index) {
  if (port_opened) static_cast<ib_user_mad*>(umad)->addr.pkey_index = static_cast<uint16_t>(index);
  return 0;
}

int umad_open_port(const char* name, int port) {
  const auto lock = lock_adapter();
  for (const DeviceInfo& device : list_devices()) {
    if (name && strcmp(name, device.name) != 0) continue;
    if (port < 0 || port > device.ports) return -(errno = EINVAL);
    Stream stream = open_stream(Op::open_mads, {device.handle, static_cast<uint32_t>(std::max(port, 1))});
    if (!stream.socket) return -EIO;
    const int fd = stream.socket.get();
    fcntl(fd, F_SETFL, O_NONBLOCK);
    if (MadFile* stale = find_file(fd)) {
      stale->stream.socket.release();
      violation("mad", "a port's descriptor was closed without umad_close_port");
    }
    mad_files().insert_or_assign(fd, MadFile{std::move(stream), device.handle});
    port_opened = true;
    return fd;
  }
  return -(errno = ENODEV);
}

// The kernel waits for the completions of what was sent, and they queue behind any MAD for the firmware.
int umad_close_port(int fd) {
  auto lock = lock_adapter();
  if (const MadFile* file = find_file(fd)) {
    const uint32_t device = file->device;
    lock.unlock();
    await_firmware(device);
    lock.lock();
  }
  mad_files().erase(fd);
  return 0;
}

int umad_register(int fd, int mgmt_class, int version, uint8_t rmpp, long methods[16 / sizeof(long)]) {
  const AgentInfo agent{.mgmt_class = static_cast<uint8_t>(mgmt_class),
                        .class_version = static_cast<uint8_t>(version),
                        .rmpp = rmpp != 0};
  return add_agent_for(fd, agent, methods);
}

int umad_register_oui(int fd, int mgmt_class, uint8_t rmpp, uint8_t oui[3], long methods[16 / sizeof(long)]) {
  if (!class_has_oui(static_cast<unsigned>(mgmt_class))) return -EINVAL;
  const AgentInfo agent{.mgmt_class = static_cast<uint8_t>(mgmt_class),
                        .class_version = 1,
                        .rmpp = rmpp != 0,
                        .oui = static_cast<uint32_t>(get_be({oui, 3}, 0, 3))};
  return add_agent_for(fd, agent, methods);
}

int umad_register2(int fd, umad_reg_attr* attributes, uint32_t* out) {
  const int id =
      add_agent(fd, {.mgmt_class = attributes->mgmt_class,
                     .class_version = attributes->mgmt_class_version,
                     .rmpp = attributes->rmpp_version != 0 && !(attributes->flags & UMAD_USER_RMPP),
                     .oui = attributes->oui,
                     .methods = std::to_array(attributes->method_mask)});
  if (id < 0) return -id;
  *out = static_cast<uint32_t>(id);
  return 0;
}

int umad_unregister(int fd, int id) {
  const auto lock = lock_adapter();
  MadFile* file = find_file(fd);
  if (!file || !file->agent(id)) {
    violation("mad", "umad_unregister of an agent that is not registered");
    return -1;
  }
  Message reply;
  call(Op::unregister_agent, bytes_of(*file->agent(id)), reply);
  file->agents[static_cast<size_t>(id)].reset();
  std::erase_if(file->in_flight, [&](const auto& entry) { return std::cmp_equal(entry.first, id); });
  return 0;
}

int umad_send(int fd, int agent, void* umad, int length, int timeout_ms, int retries) {
  const auto lock = lock_adapter();
  auto& header = *static_cast<ib_user_mad*>(umad);
  header.agent_id = static_cast<uint32_t>(agent);
  header.timeout_ms = static_cast<uint32_t>(timeout_ms);
  header.retries = static_cast<uint32_t>(retries);
  const View mad{static_cast<uint8_t*>(umad) + kUmadHeader, static_cast<size_t>(std::max(length, 0))};
  MadFile* file = find_file(fd);
  errno = file ? check_mad(*file, header, mad) : EBADF;
  if (errno != 0) return -EIO;
  return lab::send(fd, Op::mad, bytes_of(header), mad) ? 0 : -(errno = EIO);
}

int umad_poll(int fd, int timeout_ms) {
  pollfd entry{fd, POLLIN, 0};
  const int ready = poll(&entry, 1, timeout_ms);
  return ready > 0 ? 0 : ready == 0 ? -ETIMEDOUT : -EIO;
}

int umad_recv(int fd, void* umad, int* length, int timeout_ms) {
  if (!umad || !length) return -(errno = EINVAL);
  if (const int result = timeout_ms != 0 ? umad_poll(fd, timeout_ms) : 0) return -(errno = -result);
  auto& header = *static_cast<ib_user_mad*>(umad);
  errno = read_mad(fd, header, *length);
  if (errno == 0) return static_cast<int>(header.agent_id);
  // The library does this after any error, also where the header is stale.
  *length = static_cast<int>(header.length - kUmadHeader);
  return -errno;
}
