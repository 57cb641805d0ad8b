// What the hub, the preloads and the command line say to each other. Numbers are in host order.
#pragma once

#include <array>
#include <cstdint>

namespace lab {

// Where a host's programs find the hub. Each host has a socket of its own there.
constexpr const char* kHostSocket = "/dev/acmlab/hub.sock";

enum class Op : uint32_t {
  reply,
  failure,
  command,  // Words, each ended by a zero byte -> text

  // Calls from an adapter, each answered by `reply` or `failure`.
  list_devices,      // -> DeviceInfo for each
  query_port,        // PortName -> PortInfo
  query_gid,         // The port's number in the lab -> Gid
  register_agent,    // AgentInfo
  unregister_agent,  // AgentInfo
  violation,         // Program, rule and detail, each ended by a zero byte

  // Calls that turn the connection into a stream. Each takes a PortName and gives an identifier.
  open_events,
  open_mads,
  open_queue_pair,

  // On streams, unanswered.
  event,             // Event
  mad,               // ib_user_mad and the MAD
  subnet_set,        // The same, from the tap: a Set that the SM sends to a port
  queue_pair_state,  // QueuePairState
  attach,            // Attachment
  detach,            // Attachment
  datagram,          // Datagram and the payload
};

using Gid = std::array<uint8_t, 16>;

constexpr uint16_t kFirstMulticastLid = 0xC000;
constexpr uint32_t kMulticastQpn = 0xFFFFFF;
constexpr uint32_t kManagementQKey = 0x80010000;
constexpr uint16_t kFullMember = 0x8000;
constexpr unsigned kPKeyTableSize = 64;
constexpr unsigned kGidTableSize = 8;
constexpr unsigned kMaxAgents = 32;
constexpr unsigned kMtu = 2048;  // ibsim's ports all have it.

// An IPoIB stand-in's Ethernet address: this byte, the port's number in the lab (3 bytes), the P_Key.
constexpr uint8_t kIpoibMark = 0x1A;
constexpr uint32_t kIpoibQpn = 0x48;

struct DeviceInfo {
  char name[20];
  uint32_t handle;  // New each time that the device appears.
  uint32_t index;   // Among its host's devices.
  uint64_t guid;
  uint8_t ports;
};

struct PortName {
  uint32_t device;
  uint32_t port;
};

struct PortInfo {
  uint64_t prefix = 0xFE80ULL << 48;
  uint64_t guid = 0;
  uint16_t lid = 0, sm_lid = 0;
  uint8_t state = 0, lmc = 0, sm_sl = 0, subnet_timeout = 0;
  uint8_t width = 0, speed = 0;  // As libibverbs codes them.
  bool ethernet = false, grh_required = false, hung = false;
  std::array<uint16_t, kPKeyTableSize> pkeys{0xFFFF};

  Gid gid() const {
    Gid gid;
    for (unsigned i = 0; i < 16; ++i)
      gid[i] = static_cast<uint8_t>((i < 8 ? prefix : guid) >> (56 - i % 8 * 8));
    return gid;
  }
};

struct Event {
  uint32_t type;  // ibv_event_type
  uint32_t port;
};

struct AgentInfo {
  uint32_t file, id;
  uint8_t mgmt_class, class_version;
  bool rmpp;
  uint32_t oui;  // Zero in a class that has none.
  std::array<uint64_t, 2> methods;
};

struct QueuePairState {
  uint32_t qkey;
  uint16_t pkey_index;
  uint8_t port;
  bool receiving;
};

struct Attachment {
  Gid mgid;
  uint16_t mlid;
  bool operator==(const Attachment&) const = default;
};

struct Datagram {
  Gid sgid, dgid;
  uint32_t source_qpn, dest_qpn, qkey, flow_label;
  uint16_t slid, dlid, pkey;
  uint8_t sl, traffic_class, hop_limit;
  uint8_t path_bits;  // The sender's on the way in, the receiver's on the way out.
  bool has_grh;
};

}  // namespace lab
