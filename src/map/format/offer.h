// How a host finds the map. It sends a query to the SM's LID, whose word it believes on every path anyway. A
// publisher there replies with an offer: where the map is, which key signs it, and what the publisher's clock
// reads. Each is the data of one vendor-class MAD. docs/map-format.md has the layouts.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "map/format/content.h"
#include "map/format/head.h"
#include "map/format/signature.h"

namespace acmd::map {

using MadData = std::array<uint8_t, 216>;

struct Query {
  static std::optional<Query> parse(Bytes data);
  MadData encode() const;
  bool operator==(const Query&) const = default;

  PKey partition;
  Guid asker;
  bool will_fetch = false;  // At once, and so it needs a turn.
  uint64_t held_base = 0;   // As base_of() gives it, or zero.
};

// The start of the name of the largest file that a head needs.
uint64_t base_of(const Head& head);

// It leads to a partition's files, and decrypts them: see sealing.h.
struct Secret {
  std::string to_string() const;
  bool operator==(const Secret&) const = default;

  std::array<uint8_t, 16> bytes{};
};

struct Offer {
  enum class Kind : uint8_t {
    map = 1,
    // There is no map for this host, or not yet. It does not say which, so that a tenant learns nothing of
    // others.
    nothing,
    withdrawn,
  };

  // For the locations, each of which takes one byte more than its text.
  static constexpr size_t kRoom = 132;
  static constexpr Duration kLatestTurn = 5s;

  static std::optional<Offer> parse(Bytes data);
  // Leaves out the locations that do not fit.
  MadData encode() const;
  bool operator==(const Offer&) const = default;

  Kind kind = Kind::nothing;
  // The others are only for Kind::map.
  Duration turn{};    // How long to wait before fetching, behind the hosts that asked earlier.
  Duration uptime{};  // The publisher's steady clock, which dates its heads.
  PublicKey key{};
  Secret secret;
  Guid publisher;
  // From the asker to the publisher. A fetch over IPoIB needs it, so it cannot come from the map.
  std::optional<Traits> path;
  Duration path_age{};
  std::vector<std::string> locations;
};

// Whether an offer can hold it: an http:// or https:// URL with no password and no query.
bool is_web_location(std::string_view text);

}  // namespace acmd::map
