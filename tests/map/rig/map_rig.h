// The real publisher on a simulated cluster, a folder in memory, and a server that hands it to the hosts.
//
// Whatever befalls any of the three, no host gives a path from the map that has been wrong for kBound.
// While the publisher runs, the cluster never settles.
#pragma once

#include <map>
#include <optional>

#include "interfaces/map_link.h"
#include "map/format/version.h"
#include "map/publisher/publisher.h"
#include "tests/map/rig/survey_link.h"

namespace acmd::sim {

class MapRig final : private publisher::Shelf, private MapLink {
 public:
  static constexpr Duration kBound = map::kLease + map::kMaxSkew;

  enum class Server : uint8_t { serves, refuses, hangs, damages, repeats_old_head };

  // It adds a port to the subnet, with these P_Keys. No publisher runs yet. The cluster must not run on once
  // this is gone.
  explicit MapRig(Cluster& cluster, std::vector<PKey> pkeys = {kDefaultPKey});
  ~MapRig() override;

  // The host's daemon uses the map, until it stops.
  void serve(Host& host) { host.resolver().use_map(this); }
  // It resumes from the files.
  void start();
  void kill();
  bool running() const { return publisher_.has_value(); }
  // Lets time pass until each head is whole and from after now. Throws if that takes a day.
  void await_whole();
  // For this long from now, the hosts have no processor for their fetches.
  void starve(Duration duration);
  // Leaves files as an earlier publisher would have, for ports that are all alike.
  void seed_uniform();

  const map::Head& head(PKey partition = kDefaultPKey) const { return files_.at(partition).head; }
  // What the current version says, however old its head is.
  std::optional<PathRecord> find(const Port& from, const Port& to,
                                 const PathQuery& query = {.pkey = kDefaultPKey}) const;
  publisher::Status status() const { return publisher_.value().status(); }
  Port& port() { return port_; }

 private:
  struct Files {
    map::Head head;
    std::vector<uint8_t> head_file;
    std::vector<uint8_t> last_served;
    std::vector<uint8_t> contents;
    std::optional<map::Version> version;
  };

  Result<> put(const map::Head& head, Bytes version_file) override;
  std::optional<map::Content> last(PKey partition) override;
  const std::vector<std::string>& locations() const override { return locations_; }
  map::WallTime wall_now() const override { return true_time() + host_clock_error; }
  Duration time_taken() const override;
  Ticket fetch_head(size_t location, PKey partition, Done done) override;
  Ticket fetch_version(size_t location, const map::Head& head, Done done) override;
  map::WallTime true_time() const;
  Ticket deliver(size_t location, Result<std::vector<uint8_t>> file, Done done);

  Cluster& cluster_;
  Port& port_;

 public:
  SurveyLink sa;
  publisher::Settings settings;
  bool disk_full = false;
  std::array<Server, 2> servers{};               // The hosts' two locations.
  std::chrono::milliseconds host_clock_error{};  // kBound holds up to map::kMaxSkew either way.
  // A server takes a turn for each file, and this long for each byte.
  Duration request_time = 20us;
  Duration byte_time{1};
  size_t heads_fetched = 0;
  size_t versions_fetched = 0;

 private:
  std::vector<std::string> locations_{"first", "second"};
  std::map<PKey, Files> files_;
  TimePoint server_free_;
  TimePoint starved_until_;
  Duration starved_{};  // In all, by that time.
  Log log_;
  std::optional<SaClient> client_;
  std::optional<publisher::Publisher> publisher_;
};

}  // namespace acmd::sim
