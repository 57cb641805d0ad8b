#include "tests/map/rig/map_rig.h"

#include <algorithm>
#include <stdexcept>

namespace acmd::sim {

MapRig::MapRig(Cluster& cluster, std::vector<PKey> pkeys)
    : cluster_(cluster),
      port_(cluster.subnet().add_port(adapter())),
      sa(cluster, port_),
      log_(cluster.scheduler(), [](Severity, std::string_view) {}) {
  port_.info.pkeys = std::move(pkeys);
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

map::WallTime MapRig::true_time() const {
  return map::WallTime{
      std::chrono::floor<std::chrono::milliseconds>(cluster_.scheduler().now().time_since_epoch())};
}

void MapRig::start() {
  kill();
  SaClient& client = client_.emplace(cluster_.scheduler(), log_, sa, port_.info, SaSettings{});
  sa.receiver = [&client](Bytes message, Lid sender) { client.receive(message, sender); };
  publisher_.emplace(cluster_.scheduler(), log_, client, static_cast<Shelf&>(*this), settings,
                     publisher::Publisher::Hooks{.wall_clock = [this] { return true_time(); },
                                                 .read_policy = [this] { return sa.policy_text(); }});
}

void MapRig::kill() {
  sa.receiver = nullptr;
  publisher_.reset();
  client_.reset();
}

void MapRig::await_whole() {
  const auto whole = [since = true_time()](const auto& each) {
    return each.second.head.whole && each.second.head.seen > since;
  };
  if (!run_until(
          cluster_.scheduler(), [&] { return !files_.empty() && std::ranges::all_of(files_, whole); }, 24h)) {
    throw std::runtime_error{"the map never became whole"};
  }
}

void MapRig::seed_uniform() {
  const Subnet& subnet = cluster_.subnet();
  const PathQuery query{.pkey = kDefaultPKey};
  map::Content content{.partition = kDefaultPKey, .prefix = kPrefix};
  for (const Port& port : cluster_.subnet().ports())
    content.ends.push_back({port.info.gid.guid, port.info.lid});
  const std::vector<map::Class> alike(content.ends.size(), 1);
  content.planes = {{{map::Traits::of(subnet.path(port_, cluster_.host(1).port(), query).value()),
                      map::Traits::of(subnet.path(port_, port_, query).value())},
                     alike,
                     alike,
                     std::vector<map::Cell>(alike.size(), 2),
                     1,
                     1,
                     {1}}};
  const std::vector<uint8_t> file = map::compress(content.encode());
  std::ignore = put({.partition = kDefaultPKey,
                     .prefix = kPrefix,
                     .version = map::Digest::of(file),
                     .version_size = static_cast<uint32_t>(file.size())},
                    file);
}

Result<> MapRig::put(const map::Head& head, Bytes version_file) {
  if (disk_full) return fail("the disk is full");
  Files& files = files_[head.partition];
  if (files.head.version != head.version) {
    files.contents = head.unpack(version_file).value();
    files.version = map::Version::open(files.contents, head).value();
  }
  files.head = head;
  files.head_file = head.to_file();
  return {};
}

std::optional<map::Content> MapRig::last(PKey partition) {
  const auto found = files_.find(partition);
  return found == files_.end() ? std::nullopt : std::optional{found->second.version.value().content()};
}

std::optional<PathRecord> MapRig::find(const Port& from, const Port& to, const PathQuery& query) const {
  const auto found = files_.find(query.pkey.full());
  const std::optional<uint16_t> index = from.info.pkey_index(query.pkey);
  if (found == files_.end() || !index) return std::nullopt;
  return found->second.version.value().find({from.info.gid, from.info.lid, to.info.gid, query.dlid,
                                             query.pkey, from.info.pkeys[*index].is_full(),
                                             query.constraints.service_id, query.constraints.qos_class});
}

void MapRig::starve(Duration duration) {
  starved_until_ = cluster_.scheduler().now() + duration;
  starved_ += duration;
}

Duration MapRig::time_taken() const {
  return std::max(cluster_.scheduler().now(), starved_until_).time_since_epoch() - starved_;
}

Ticket MapRig::fetch_head(size_t location, PKey partition, Done done) {
  ++heads_fetched;
  const auto found = files_.find(partition.full());
  if (found == files_.end()) return deliver(location, fail("there is no such file"), std::move(done));
  Files& files = found->second;
  if (servers.at(location) != Server::repeats_old_head) files.last_served = files.head_file;
  return deliver(location, files.last_served, std::move(done));
}

Ticket MapRig::fetch_version(size_t location, const map::Head& head, Done done) {
  ++versions_fetched;
  const Files& files = files_.at(head.partition);
  if (files.head.version != head.version)
    return deliver(location, fail("there is no such file"), std::move(done));
  return deliver(location, files.contents, std::move(done));
}

Ticket MapRig::deliver(size_t location, Result<std::vector<uint8_t>> file, Done done) {
  const TimePoint now = cluster_.scheduler().now();
  server_free_ =
      std::max({server_free_, now, starved_until_}) + request_time + byte_time * (file ? file->size() : 0);
  Duration delay = server_free_ - now + 2 * Wire::kLatency;
  const Server server = servers.at(location);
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
