// The "local service" of NETLINK_RDMA, in which the kernel asks and a daemon answers.
#pragma once

#include <cstdint>
#include <variant>
#include <vector>

#include "base/bytes.h"
#include "base/time.h"
#include "ib/address.h"
#include "ib/path.h"
#include "ib/port.h"

namespace acmd::kernel {

// What a reply echoes of its request.
struct RequestId {
  bool operator==(const RequestId&) const = default;

  uint16_t type = 0;
  uint32_t sequence = 0;
};

// RESOLVE. A field that the kernel names is a constraint even where it is zero.
struct PathRequest {
  RequestId id;
  PortId port;
  PathQuery query;
};

// IP_RESOLVE.
struct AddressRequest {
  RequestId id;
  int interface_index = 0;
  Address destination;
};

// A request that can only be refused: it is malformed, or asks for something unknown.
struct BadRequest {
  RequestId id;
};

// What the kernel says of a message of ours.
struct Acknowledgement {
  int error = 0;  // An errno value, or zero.
};

// Something that cannot even be refused.
struct Junk {};

using Message = std::variant<PathRequest, AddressRequest, BadRequest, Acknowledgement, Junk>;

// Takes the first message off a datagram. That always shortens it, unless it is empty.
Message take_message(Bytes& datagram);

// `reversible` is that of the request: the kernel fails a connection whose path has the wrong flags.
std::vector<uint8_t> encode_path_reply(RequestId id, const PathRecord& path, bool reversible);
std::vector<uint8_t> encode_address_reply(RequestId id, Gid gid);
// The kernel then asks the SA for the path itself. For an address it has nobody else to ask.
std::vector<uint8_t> encode_refusal(RequestId id);
// How long the kernel waits for a path. It is acknowledged.
std::vector<uint8_t> encode_set_timeout(std::chrono::milliseconds timeout);

}  // namespace acmd::kernel
