// What an SM knows of a fabric, and the SA's tables of it, as OpenSM gives them. Records are written by their
// offsets in the specification, so that a mistake in the product's codecs does not cancel out.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ib/mad.h"
#include "ib/path.h"

namespace acmd::sim {

// A port's width and speed, as PortInfo has them.
struct Link {
  static Link of(Rate rate, Mtu mtu = {5});
  Rate rate() const;
  bool operator==(const Link&) const = default;

  uint8_t width = 2;
  uint8_t speed = 4;
  uint8_t extended_speed = 2;
  Mtu mtu{5};
};

struct SmPort {
  enum State : uint8_t { kDown = 1, kInitializing = 2, kActive = 4 };

  State state = kDown;
  Link link;
  Lid peer;
  uint8_t peer_port = 0;
};

struct SmNode {
  Guid guid;
  bool is_switch = false;
  uint8_t lmc = 0;
  std::string description;
  std::vector<SmPort> ports;  // By number. A host has only port 1.
  std::vector<PKey> pkeys;
  std::vector<Guid> aliases;
};

struct SaAnswer {
  MutableBytes add();
  size_t records() const { return bytes.size() / stride; }

  SaStatus status{};
  size_t stride = 72;
  std::vector<uint8_t> bytes;
  size_t searched = 0;  // Ports or nodes that it went through, where those are more than it gives.
  size_t errors = 0;    // Lines in OpenSM's log.
};

struct SmView {
  static constexpr uint8_t kNoRoute = 0xFF;

  // To anything but a request for paths.
  SaAnswer answer(const SaMessage& request) const;

  std::map<Lid, SmNode> nodes;
  std::function<uint8_t(Lid of_switch, Lid to)> route;
  size_t switches = 0;
  Guid sm_guid;
  uint32_t activity = 0;
  bool qos = false;
};

// The simulated SA's time for an answer: 33 us for the request, 2 us for a record, 6 us for an RMPP segment,
// and 0.1 us for each entry that it searches.
Duration cost_of(const SaAnswer& answer);
std::vector<uint8_t> encode_answer(const SaHeader& request, const SaAnswer& answer);

}  // namespace acmd::sim
