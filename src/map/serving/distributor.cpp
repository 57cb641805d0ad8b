#include "map/serving/distributor.h"

#include <algorithm>

namespace acmd::publisher {
namespace {

constexpr Duration kSiteTidyInterval = 5s;
// Hosts fetch at once while the servers have less work than this ahead of them.
constexpr Duration kQueueAllowed = 20ms;
// TCP over IPoIB is reckoned to reach this part of the link's rate.
constexpr double kUsableRate = 0.5;

}  // namespace

Distributor::Distributor(Scheduler& scheduler, Site& site, const PortInfo& port, Servers servers)
    : scheduler_(scheduler),
      site_(site),
      port_(port),
      servers_(std::move(servers)),
      tidy_timer_(scheduler, [this] { tidy(); }) {}

Distributor::~Distributor() {
  for (const auto& [pkey, partition] : partitions_) remove_files(partition);
}

Result<> Distributor::put(const map::Head& head, VersionFiles files) {
  const auto [entry, added] = partitions_.try_emplace(head.partition);
  Partition& partition = entry->second;
  if (partition.head.version != head.version) partition.version.reset();
  partition.head = head;
  if (added) change_secret(partition);
  if (!files.base.empty()) keep_version(partition, head.base, files.base);
  keep_version(partition, head.version, files.version);
  put_signed(head.partition, "head", head.to_file());
  tidy_timer_.start_within(kSiteTidyInterval);
  return {};
}

void Distributor::put_signed(PKey partition, std::string_view name, Bytes content) {
  const auto found = partitions_.find(partition.full());
  if (found == partitions_.end()) return;
  const std::string path = fmt::format("{}/{}", map::partition_folder(partition), name);
  std::vector<std::string>& known = found->second.signed_files;
  if (std::ranges::find(known, path) == known.end()) known.push_back(path);
  site_.put(path, key_.sign(content));
}

void Distributor::keep_version(Partition& partition, const map::Digest& digest, Bytes content) {
  const auto [entry, added] =
      partition.versions.try_emplace(map::file_path(partition.head.partition, digest));
  entry->second.named = scheduler_.now();
  if (!added) return;
  entry->second.content.assign(content.begin(), content.end());
  site_.put(entry->first, content);
}

void Distributor::change_secret(Partition& partition) {
  auto& [present, last] = partition.secrets;
  site_.remove(grant_path(last, partition.head.partition));
  last = present;
  map::fill_with_random(present.bytes);
  partition.secret_made = scheduler_.now();
  site_.put(grant_path(present, partition.head.partition), {});
}

void Distributor::remove_files(const Partition& partition) {
  for (const map::Secret& secret : partition.secrets)
    site_.remove(grant_path(secret, partition.head.partition));
  for (const std::string& path : partition.signed_files) site_.remove(path);
  for (const auto& [path, file] : partition.versions) site_.remove(path);
}

void Distributor::tidy() {
  const TimePoint now = scheduler_.now();
  for (auto entry = partitions_.begin(); entry != partitions_.end();) {
    Partition& partition = entry->second;
    std::erase_if(partition.versions, [&](const auto& each) {
      const bool old = now - each.second.named > kKeepFiles;
      if (old) site_.remove(each.first);
      return old;
    });
    if (now - partition.secret_made >= kSecretLife) change_secret(partition);
    if (partition.versions.empty()) remove_files(partition);
    entry = partition.versions.empty() ? partitions_.erase(entry) : std::next(entry);
  }
  if (!partitions_.empty()) tidy_timer_.start(kSiteTidyInterval);
}

const map::Version* Distributor::version_of(Partition& partition) {
  if (scheduler_.now().time_since_epoch() - partition.head.uptime >= map::kLease) return nullptr;
  if (!partition.version) {
    const auto read = [&](const std::string& path, size_t) { return partition.versions.at(path).content; };
    partition.contents = loader_.load(partition.head, read).value_or(std::vector<uint8_t>{});
    if (auto opened = map::Version::open(partition.contents, partition.head))
      partition.version = std::move(*opened);
  }
  return partition.version ? &*partition.version : nullptr;
}

map::Offer Distributor::answer(const map::Query& query, Lid sender, Gid source) {
  const auto found = partitions_.find(query.partition);
  const map::Version* const version = found == partitions_.end() ? nullptr : version_of(found->second);
  const Gid asker{port_.gid.prefix, source ? source.guid : query.asker};
  if (version == nullptr || !version->lists(asker, sender)) return {};
  const auto path_to = [&](Gid destination) {
    return version->find({.sgid = asker, .slid = sender, .dgid = destination, .pkey = query.partition});
  };
  // The SM puts every port into the default partition, so a limited member of it would learn of all tenants'
  // ports. Only a full member has a path to itself.
  if (query.partition == kDefaultPKey && !path_to(asker)) return {};

  const Partition& partition = found->second;
  const Duration uptime = scheduler_.now().time_since_epoch();
  map::Offer offer{.kind = map::Offer::Kind::map,
                   .uptime = uptime,
                   .key = key_.public_key(),
                   .secret = partition.secrets.front(),
                   .publisher = port_.gid.guid,
                   .path_age = uptime - partition.head.uptime,
                   .locations = locations_for(sender, query.partition)};
  if (offer.locations.empty()) return {};
  if (const std::optional<PathRecord> path = path_to(port_.gid)) offer.path = map::Traits::of(*path);
  Host& host = hosts_[sender];
  host.asked = scheduler_.now();
  if (query.will_fetch) offer.turn = give_turn(host, partition.head, query.held_base);
  return offer;
}

// If all hosts fetched at once, each would have its files only when all have, and could not tell that from a
// server that hangs.
Duration Distributor::give_turn(Host& host, const map::Head& head, uint64_t held_base) {
  const TimePoint now = scheduler_.now();
  // A host that asks again keeps its turn, so that it cannot push the others back.
  if (host.turn > now - map::Offer::kLatestTurn) return std::max(host.turn, now) - now;

  const bool patched = head.base_size != 0;
  const bool needs_base = held_base != map::base_of(head);
  const size_t bytes =
      (patched || needs_base ? head.version_size : 0) + (patched && needs_base ? head.base_size : 0);
  const double requests = 1.0 + patched + needs_base;
  const double bytes_a_second = std::max(port_.rate.mbps(), 1000U) * 1e6 / 8 * kUsableRate;
  const std::chrono::duration<double> cost{
      std::max(static_cast<double>(bytes) / bytes_a_second,
               to_seconds(servers_.request_time) * requests / static_cast<double>(servers_.processes)) /
      static_cast<double>(std::max<size_t>(servers_.caches.size(), 1))};
  host.turn = std::clamp(last_turn_ends_ - kQueueAllowed, now, now + map::Offer::kLatestTurn);
  last_turn_ends_ =
      std::clamp(last_turn_ends_, now, host.turn + kQueueAllowed) + std::chrono::ceil<Duration>(cost);
  return host.turn - now;
}

std::vector<std::string> Distributor::locations_for(Lid asker, PKey partition) const {
  std::vector<std::string> locations = servers_.urls(partition);
  const std::vector<std::string>& caches = servers_.caches;
  // Two caches come first.
  for (size_t i = 0; i < std::min<size_t>(caches.size(), 2); ++i)
    locations.insert(locations.begin(), caches[((size_t{asker.value} >> port_.lmc) + i) % caches.size()]);
  return locations;
}

size_t Distributor::hosts() const {
  return static_cast<size_t>(std::ranges::count_if(
      hosts_, [this](const auto& each) { return scheduler_.now() - each.second.asked < kSecretLife; }));
}

}  // namespace acmd::publisher
