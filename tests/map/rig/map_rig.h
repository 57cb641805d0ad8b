// The real publisher on a simulated cluster, a folder in memory, and a server that hands it to the hosts.
//
// Whatever befalls any of the three, no host gives a path from the map that has been wrong for kBound.
// While the publisher runs, the cluster never settles.
#pragma once

#include <map>
#include <optional>
#include <stdexcept>

#include "interfaces/map_link.h"
#include "map/format/version.h"
#include "map/publisher/publisher.h"
#include "tests/map/rig/memory_store.h"
#include "tests/map/rig/survey_link.h"

namespace acmd::sim {

class MapRig final : private MapLink, private publisher::MapStore {
 public:
  static constexpr Duration kBound = map::kLease + map::kMaxSkew;

  enum class Server : uint8_t { serves, refuses, hangs, damages, repeats_old_head };

  // It adds a port to the subnet, with these P_Keys. No publisher runs yet. The cluster must not run on once
  // this is gone.
  explicit MapRig(Cluster& cluster, std::vector<PKey> pkeys = {kDefaultPKey});
  ~MapRig() override;

  // The host's daemon uses the map, until it stops.
  void serve(Host& host) { host.resolver().use_map(this); }
  // Its files also go to `second`, if any.
  void start(publisher::MapStore* second = nullptr);
  void kill();
  bool running() const { return publisher_.has_value(); }
  // Lets time pass until each head is whole and from after now. Throws if that takes a day.
  void await_whole();

  const map::Head& head(PKey partition = kDefaultPKey) const { return store_.head(partition); }
  // What the current version says, however old its head is.
  std::optional<PathRecord> find(const Port& from, const Port& to,
                                 const PathQuery& query = {.pkey = kDefaultPKey}) const;
  publisher::Status status() const { return publisher_.value().status(); }
  Port& port() { return port_; }

 private:
  Result<> put(const map::Head& head, publisher::VersionFiles files) override;
  const MapSetting& setting() const override { return setting_; }
  Ticket ask_for_offer(const PortId& /*port*/, const OfferRequest& /*request*/, OfferDone /*done*/) override {
    throw std::logic_error{"a host that has locations looks for no publisher"};
  }
  map::WallTime wall_now() const override { return wall_time(cluster_.scheduler()) + host_clock_error; }
  Ticket fetch_head(const MapLocation& location, PKey partition, Done done) override;
  Ticket fetch_version(const MapLocation& location, const map::Head& head, Done done) override;
  Server server_at(const MapLocation& location) const { return servers.at(location.base == "second"); }
  Ticket deliver(const MapLocation& location, Result<std::vector<uint8_t>> file, Done done);

  Cluster& cluster_;
  Port& port_;

 public:
  SurveyLink sa;
  publisher::Settings settings{.has_key = true};
  bool disk_full = false;
  std::array<Server, 2> servers{};               // The hosts' two locations.
  std::chrono::milliseconds host_clock_error{};  // kBound holds up to map::kMaxSkew either way.
  // A server takes a turn for each file, and this long for each byte.
  Duration request_time = 20us;
  Duration byte_time{1};
  size_t heads_fetched = 0;
  size_t versions_fetched = 0;

 private:
  MapSetting setting_{{"first", "second"}};
  publisher::MapStore* second_ = nullptr;
  MemoryStore store_;
  std::map<PKey, std::vector<uint8_t>> last_heads_served_;
  TimePoint server_free_;
  Log log_;
  std::optional<SaClient> client_;
  std::optional<publisher::Publisher> publisher_;
};

}  // namespace acmd::sim
