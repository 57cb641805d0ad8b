#include "tests/map/rig/map_rig.h"

#include <algorithm>

namespace acmd::sim {

MapRig::MapRig(Cluster& cluster, std::vector<PKey> pkeys)
    : cluster_(cluster),
      port_(cluster.subnet().add_port(adapter())),
      sa(cluster, port_),
      log_(cluster.scheduler(), [](Severity, std::string_view) {}) {
  port_.info.pkeys = std::move(pkeys);
  store_.refuses = [this] { return disk_full; };
  port_.on_event = [this](PortEvent event) {
    if (!client_ || !publisher_) return;
    client_->set_port(port_.info, event);
    publisher_->on_port_change(event);
  };
  cluster.sa().bring_up(port_);
}

MapRig::~MapRig() {
  port_.on_event = nullptr;
  for (Host& host : cluster_.hosts()) {
    if (host.running()) host.resolver().use_map(nullptr);
  }
}

Result<> MapRig::put(const map::Head& head, publisher::VersionFiles files) {
  return store_.put(head, files).and_then([&] {
    return second_ != nullptr ? second_->put(head, files) : Result<>{};
  });
}

void MapRig::start(publisher::MapStore* second) {
  kill();
  second_ = second;
  SaClient& client = client_.emplace(cluster_.scheduler(), log_, sa, port_.info, SaSettings{});
  sa.receiver = [&client](Bytes message, Lid sender) { client.receive(message, sender); };
  publisher_.emplace(
      cluster_.scheduler(), log_, client, static_cast<MapStore&>(*this), settings,
      publisher::Publisher::Hooks{.wall_clock = [this] { return wall_time(cluster_.scheduler()); },
                                  .read_policy = [this] { return sa.policy_text(); }});
}

void MapRig::kill() {
  sa.receiver = nullptr;
  publisher_.reset();
  client_.reset();
}

void MapRig::await_whole() { store_.await_whole(cluster_.scheduler()); }

std::optional<PathRecord> MapRig::find(const Port& from, const Port& to, const PathQuery& query) const {
  const std::optional<uint16_t> index = from.info.pkey_index(query.pkey);
  if (!index) return std::nullopt;
  return store_.find({from.info.gid, from.info.lid, to.info.gid, query.dlid, query.pkey,
                      from.info.pkeys[*index].is_full(), query.constraints.service_id,
                      query.constraints.qos_class});
}

Ticket MapRig::fetch_head(const MapLocation& location, PKey partition, Done done) {
  ++heads_fetched;
  const auto found = store_.partitions().find(partition.full());
  if (found == store_.partitions().end())
    return deliver(location, fail("there is no such file"), std::move(done));
  std::vector<uint8_t>& file = last_heads_served_[found->first];
  if (server_at(location) != Server::repeats_old_head) file = found->second.head_file;
  return deliver(location, file, std::move(done));
}

Ticket MapRig::fetch_version(const MapLocation& location, const map::Head& head, Done done) {
  ++versions_fetched;
  const MemoryStore::Partition& files = store_.partitions().at(head.partition);
  if (files.head.version != head.version)
    return deliver(location, fail("there is no such file"), std::move(done));
  return deliver(location, files.contents, std::move(done));
}

Ticket MapRig::deliver(const MapLocation& location, Result<std::vector<uint8_t>> file, Done done) {
  const TimePoint now = cluster_.scheduler().now();
  server_free_ = std::max(server_free_, now) + request_time + byte_time * (file ? file->size() : 0);
  Duration delay = server_free_ - now + 2 * Wire::kLatency;
  const Server server = server_at(location);
  if (server == Server::hangs) delay = 1s;
  if (server == Server::hangs || server == Server::refuses) file = fail("no answer");
  if (server == Server::damages && file) file->resize(file->size() / 2);
  Callback<Result<std::vector<uint8_t>>> callback;
  Ticket ticket = callback.bind(std::move(done));
  cluster_.subnet().wire.after(delay,
                               [callback, file = std::move(file)]() mutable { callback(std::move(file)); });
  return ticket;
}

}  // namespace acmd::sim
