// The "local service" of NETLINK_RDMA, in which the kernel asks and a daemon answers.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <variant>

#include "base/bytes.h"
#include "base/time.h"
#include "ib/address.h"
#include "ib/path.h"

namespace acmd::kernel {

// What a reply echoes of its request.
struct RequestId {
  bool operator==(const RequestId&) const = default;

  uint16_t type = 0;
  uint32_t sequence = 0;
};

// RESOLVE. A field that the kernel names is a constraint even where it is zero.
struct PathRequest {
  explicit PathRequest(RequestId request_id) : id(request_id) {}

  RequestId id;
  PathQuery query;
  // Only where there is no source GID to say which port is meant: an adapter's name may have changed a moment
  // ago. This points into the datagram.
  std::string_view device;
  uint8_t port = 0;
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

// A message of ours. Several may follow one another in a datagram, with no padding.
struct Reply {
  operator Bytes() const { return {buffer.data(), size}; }

  static constexpr size_t kLongest = 92;

  std::array<uint8_t, kLongest> buffer;
  uint32_t size;
};

// `reversible` is that of the request: the kernel fails a connection whose path has the wrong flags.
Reply encode_path_reply(RequestId id, const PathRecord& path, bool reversible);
Reply encode_address_reply(RequestId id, Gid gid);
// The kernel then asks the SA for the path itself. For an address it has nobody else to ask.
Reply encode_refusal(RequestId id);
// The kernel fails the request, and does not ask the SA.
Reply encode_no_path(RequestId id);
// How long the kernel waits for a path before it asks the SA itself. It holds for the whole machine, until it
// is set again or ib_core is unloaded.
Reply encode_timeout(std::chrono::milliseconds timeout);
// It changes nothing. The kernel answers only where it takes no replies from the sender, with the reason.
Reply encode_probe();

}  // namespace acmd::kernel
