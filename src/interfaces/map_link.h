// Where a host gets the fabric map from.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/result.h"
#include "base/ticket.h"
#include "map/format/offer.h"

namespace acmd {

// What the option fabric_map names. With neither, the publisher is looked for at the SM's LID.
struct MapSetting {
  bool operator==(const MapSetting&) const = default;

  std::vector<std::string> locations;
  std::vector<Guid> publishers;
};

struct MapLocation {
  std::string base;    // A folder or a URL.
  std::string secret;  // Of the offer that has led there. Never show it.
};

// Where to read a file that lies beside a partition's map.
struct MapSignpost {
  MapLocation location;
  std::optional<map::PublicKey> key;  // Where an offer has led there, the file is signed.
};

struct OfferRequest {
  Lid lid;
  Gid gid;  // Zero for no GRH.
  uint8_t sl = 0;
  uint16_t pkey_index = 0;
  unsigned tries = 1;
  map::MadData query{};
};

struct OfferReply {
  Lid sender;
  std::optional<map::MadData> data;  // Empty where it has an error status, as the kernel's own refusal does.
};

// Each request ends in bounded time with one call of `done`, and never from within these functions.
class MapLink {
 public:
  using Done = std::function<void(Result<std::vector<uint8_t>>)>;
  using OfferDone = std::function<void(const std::optional<OfferReply>&)>;

  // For all tries of an OfferRequest together.
  static constexpr Duration kOfferTimeout = 1s;

  virtual ~MapLink() = default;

  virtual const MapSetting& setting() const = 0;
  virtual map::WallTime wall_now() const = 0;
  // Gives nothing for silence.
  virtual Ticket ask_for_offer(const PortId& port, const OfferRequest& request, OfferDone done) = 0;
  // A fetch from there may come. It fetches nothing.
  virtual void prepare(const std::string& /*base*/) {}
  // Whether a fetch from there is under way, and its server is known not to be what holds it up.
  virtual bool hears_server(const std::string& /*base*/) { return false; }
  // Gives the file.
  virtual Ticket fetch_head(const MapLocation& location, PKey partition, Done done) = 0;
  // Gives the version's contents, as a VersionLoader does.
  virtual Ticket fetch_version(const MapLocation& location, const map::Head& head, Done done) = 0;
};

}  // namespace acmd
