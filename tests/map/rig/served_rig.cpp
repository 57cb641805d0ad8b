#include "tests/map/rig/served_rig.h"

#include <algorithm>

namespace acmd::sim {
namespace {

constexpr Duration kQueryTime = 6us;

}  // namespace

ServedRig::ServedRig(Cluster& cluster, std::vector<PKey> pkeys)
    : cluster_(cluster), map_(cluster, std::move(pkeys)) {
  map_.settings.interval = map::kServedInterval;
}

void ServedRig::serve(Host& host, MapSetting setting) {
  host.resolver().use_map(last_link_[&host] = &links_.emplace_back(*this, host, std::move(setting)));
}

void ServedRig::retire(Host& host) {
  host.crash();
  last_link_.at(&host)->forget_files();
}

void ServedRig::start(bool beside_sm) {
  kill();
  if (beside_sm) cluster_.subnet().set_lid(map_.port(), cluster_.sa().lid());
  map_.start(
      &distributor_.emplace(cluster_.scheduler(), static_cast<Site&>(*this), map_.port().info, servers));
}

void ServedRig::kill() {
  map_.kill();
  distributor_.reset();
}

void ServedRig::ask(const Port& from, const OfferRequest& request, const MapLink::OfferDone& done) {
  ++queries;
  Wire& wire = cluster_.subnet().wire;
  const bool reaches = distributor_ && request.lid == map_.port().info.lid;
  if (!reaches && otherwise == Otherwise::is_silent)
    return wire.after(MapLink::kOfferTimeout, [done] { done({}); });
  agent_free_ = std::max(agent_free_, wire.now()) + kQueryTime;
  wire.after(agent_free_ - wire.now() + 2 * Wire::kLatency, [=, this, sender = from.info.lid] {
    OfferReply reply{forged_sender.value_or(request.lid)};
    if (reaches && distributor_)
      reply.data = distributor_->answer(map::Query::parse(request.query).value(), sender, {}).encode();
    done(reply);
  });
}

void ServedRig::get(const std::string& url_path, std::function<void(File)> done) {
  ++requests;
  Wire& wire = cluster_.subnet().wire;
  if (server_hangs) return wire.after(1s, [done] { done(fail("no answer")); });
  const auto request = publisher::SiteRequest::parse(url_path);
  const std::vector<uint8_t>* const found = request ? request->find_in(files_) : nullptr;
  File file = found != nullptr ? File{*found} : fail("the server answers 404");
  if (tamper) tamper(url_path, file);
  // The processors and the wire are taken for one queue.
  const Duration sending{(file ? file->size() : 0) * 8000 / map_.port().info.rate.mbps()};
  server_free_ = std::max(server_free_, wire.now()) + servers.request_time / servers.processes + sending;
  wire.after(server_free_ - wire.now() + 2 * Wire::kLatency,
             [done = std::move(done), file = std::move(file)]() mutable { done(std::move(file)); });
}

Ticket ServedRig::Link::ask_for_offer(const PortId& /*port*/, const OfferRequest& request, OfferDone done) {
  Callback<const std::optional<OfferReply>&> callback;
  Ticket ticket = callback.bind(std::move(done));
  rig_.ask(host_.port(), request, callback);
  return ticket;
}

Ticket ServedRig::Link::fetch_head(const MapLocation& location, PKey partition, Done done) {
  Callback<File> callback;
  Ticket ticket = callback.bind(std::move(done));
  rig_.get(fmt::format("/{}/{}", location.secret, map::head_path(partition)), callback);
  return ticket;
}

Ticket ServedRig::Link::fetch_version(const MapLocation& location, const map::Head& head, Done done) {
  Callback<File> callback;
  Ticket ticket = callback.bind(std::move(done));
  rig_.cluster_.subnet().wire.after(
      {}, [=, this] { load(fmt::format("/{}/", location.secret), head, callback, {}); });
  return ticket;
}

// The loader cannot wait, so it starts again with each file that it has missed.
void ServedRig::Link::load(const std::string& folder, const map::Head& head, const Callback<File>& done,
                           std::map<std::string, File> fetched) {
  std::string missed;
  File contents = loader_.load(head, [&](const std::string& path, size_t) -> File {
    if (fetched.contains(path)) return fetched.at(path);
    missed = path;
    return fail("not yet");
  });
  if (missed.empty()) return done(std::move(contents));
  rig_.get(folder + missed, [=, this](File file) mutable {
    fetched.emplace(missed, std::move(file));
    load(folder, head, done, std::move(fetched));
  });
}

}  // namespace acmd::sim
