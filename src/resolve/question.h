// What can be asked of the resolver, and what it answers. An answer carries its own explanation.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <vector>

#include "base/counters.h"
#include "base/requester.h"
#include "base/time.h"
#include "ib/address.h"
#include "ib/mad.h"
#include "ib/path.h"
#include "ib/port.h"
#include "trust/candidate.h"
#include "trust/failure.h"
#include "trust/sources.h"

namespace acmd {

// What kind of program asks. Only librdmacm and the kernel can do without an answer.
enum class Asker : uint8_t { kernel, librdmacm, libacmd, tool };
constexpr auto names(Asker) {
  return std::to_array<std::string_view>({"kernel", "librdmacm", "libacmd", "tool"});
}

struct Question {
  Address destination;
  // These choose the endpoint, as far as they are given.
  Address source;  // One of our names or IP addresses, or a port's GID or LID.
  PKey pkey;
  std::optional<PortId> port;
  int interface_index = 0;

  // Where a path record names both a GID and a LID for one end, the LID goes here.
  Lid destination_lid;
  Lid source_lid;
  PathConstraints constraints;

  bool no_delay = false;  // Answer at once, and resolve in the background.
  bool force_sa = false;  // Ask the SA, whatever is cached, and correct the cache.
  bool gid_only = false;  // Only path.dgid is wanted.
  bool unhinted = false;  // From librdmacm, with no hint: under QoS the kernel should ask instead.
  // The asker keeps the path for good, as IPoIB does. It gets one only on evidence from after its question.
  bool lasting = false;
  Asker asker = Asker::tool;
  pid_t pid = 0;  // Where a local process asks.
  Requester requester;
};

// Why an endpoint was chosen.
enum class EndpointChoice : uint8_t { none, source, port_or_pkey, routing_table, own_address, by_default };
constexpr auto names(EndpointChoice) {
  return std::to_array<std::string_view>(
      {"none", "source", "port_or_pkey", "routing_table", "own_address", "default"});
}

struct Answer {
  bool ok() const { return failure == Failure::none; }

  Failure failure = Failure::none;
  SaStatus sa_status{};  // With sa_refused.
  // With no_path: the SA has said so just now, and to this whole question. Asking it again would be in vain.
  bool conclusive = false;
  PathRecord path;  // Once the address is known, a failure has its dgid too.

  unsigned endpoint = 0;  // Its number, or zero where none was found.
  EndpointChoice endpoint_choice = EndpointChoice::none;
  Address source;  // The question's, or else an address of the endpoint, if it has one.
  Rate port_rate;

  AddressOrigin address_origin = AddressOrigin::none;
  PathOrigin path_origin = PathOrigin::none;
  bool address_cached = false;  // True also of a failure that was remembered.
  bool path_cached = false;
  bool stale = false;             // Served unconfirmed, since the SA is out or too slow.
  Reason reason = Reason::fresh;  // Why the path was served as it was, or what had to be asked first.
  Duration address_age{};
  Duration path_age{};
  Duration address_wait{};
  Duration path_wait{};
};

struct MultipathQuestion {
  std::vector<Address> sources;  // Ours or other hosts'. None means the default endpoint.
  std::vector<Address> destinations;
  PKey pkey;
  uint8_t path_count = 1;
  bool independent = false;
  PathConstraints constraints;
  Requester requester;
};

struct MultipathAnswer {
  struct Path {
    PathRecord record;
    Rate port_rate;  // Of the source port, where that is ours.
  };

  Failure failure = Failure::none;
  SaStatus sa_status{};
  Address culprit;  // The address that did not resolve, if that was the failure.
  std::vector<Path> paths;
  // False where the SA has no MultiPathRecord: the paths are from PathRecord tables, and independence was not
  // checked.
  bool from_multipath_record = false;
};

}  // namespace acmd
