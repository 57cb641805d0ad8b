// Brings the map to the hosts. It signs each head, puts the files on the site under their partitions'
// secrets, and tells a secret only to a port that the partition's own map lists.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <array>
#include <functional>
#include <map>

#include "base/scheduler.h"
#include "map/format/version.h"
#include "map/format/version_loader.h"
#include "map/publisher/map_store.h"
#include "map/serving/site.h"

namespace acmd::publisher {

class Distributor final : public MapStore {
 public:
  // A secret is handed out for so long, and works for as long again. That is how a port that leaves a
  // partition loses its map.
  static constexpr Duration kSecretLife = 15min;
  // A host that has just read a head must still find its version.
  static constexpr Duration kKeepFiles = 30s;

  struct Servers {
    size_t processes = 1;
    std::function<std::vector<std::string>(PKey)> urls;  // By which that partition's hosts may reach them.
    std::vector<std::string> caches;
    Duration request_time = 50us;  // What one process is reckoned to take.
  };

  // It reads `port` for as long as it lives.
  Distributor(Scheduler& scheduler, Site& site, const PortInfo& port, Servers servers);
  Distributor(const Distributor&) = delete;
  Distributor& operator=(const Distributor&) = delete;
  ~Distributor() override;

  Result<> put(const map::Head& head, VersionFiles files) override;
  // Serves a file in a partition's folder, with a signature, for as long as the partition has a map.
  void put_signed(PKey partition, std::string_view name, Bytes content);
  // The adapter sets a packet's source LID, and its GID where it has a GRH. The asker cannot choose them.
  map::Offer answer(const map::Query& query, Lid sender, Gid source);
  // Those that have had an offer within a secret's life.
  size_t hosts() const;

 private:
  struct File {
    std::vector<uint8_t> content;
    TimePoint named;  // By a head.
  };
  struct Partition {
    map::Head head;
    std::array<map::Secret, 2> secrets;  // The present one first.
    TimePoint secret_made;
    std::map<std::string, File> versions;
    std::vector<std::string> signed_files;
    // Of the head's version, once a query has needed it.
    std::vector<uint8_t> contents;
    std::optional<map::Version> version;
  };
  struct Host {
    TimePoint asked;
    TimePoint turn = TimePoint::min();
  };

  void keep_version(Partition& partition, const map::Digest& digest, Bytes content);
  void change_secret(Partition& partition);
  void remove_files(const Partition& partition);
  void tidy();
  const map::Version* version_of(Partition& partition);
  Duration give_turn(Host& host, const map::Head& head, uint64_t held_base);
  std::vector<std::string> locations_for(Lid asker, PKey partition) const;

  Scheduler& scheduler_;
  Site& site_;
  const PortInfo& port_;
  Servers servers_;
  map::SigningKey key_;
  map::VersionLoader loader_;
  std::map<PKey, Partition> partitions_;
  absl::flat_hash_map<Lid, Host> hosts_;
  TimePoint last_turn_ends_;
  Timer tidy_timer_;
};

}  // namespace acmd::publisher
