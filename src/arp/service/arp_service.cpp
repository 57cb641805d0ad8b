#include "arp/service/arp_service.h"

#include <absl/strings/escaping.h>

#include <nlohmann/json.hpp>

#include "arp/hint_file.h"
#include "arp/kernel/neighbour_table.h"
#include "arp/kernel/tc_filter.h"

namespace acmd {

ArpService::ArpService(EventLoop& loop, Log& log, const Resolver& resolver, FetchHints fetch_hints,
                       const Options& options)
    : loop_(loop), log_(log), resolver_(resolver), fetch_hints_(std::move(fetch_hints)) {
  configure(options);
}

void ArpService::configure(const Options& options) {
  raise_limits_ = options.raise_neighbour_limits;
  steering_ = options.arp_steering;
  observe_only_ = options.resolve.observe_only;
  // A new map drops the fetches that are under way.
  if (std::exchange(map_option_, options.fabric_map) != options.fabric_map) {
    for (auto& [index, interface] : interfaces_) {
      if (interface.feed && interface.link.running) interface.feed->start();
    }
  }
  // A reload is the way to try these again.
  std::erase_if(interfaces_, [](const auto& each) { return !each.second.filter; });
  sync();
}

void ArpService::set_interfaces(std::vector<IpoibLink> links, std::vector<InterfaceAddress> addresses) {
  links_ = std::move(links);
  addresses_ = std::move(addresses);
  sync();
}

void ArpService::stop() {
  steering_ = false;
  sync();
}

void ArpService::sync() {
  if (raise_limits_) arp::raise_table_limits(addresses_, log_);

  // One that is down keeps its hints. They go where it has come to be in another partition.
  std::erase_if(interfaces_, [&](const auto& each) {
    const auto now = std::ranges::find(links_, each.first, &IpoibLink::index);
    const bool stays = steering_ && now != links_.end() && now->uses_arp &&
                       now->pkey().same_partition(each.second.link.pkey());
    if (!stays) of_former_interfaces_ += each.second.counts();
    return !stays;
  });
  if (!steering_) return;
  for (const IpoibLink& link : links_) {
    // A bond has the addresses, and its members have none.
    const bool wanted =
        link.uses_arp && std::ranges::count(addresses_, link.index, &InterfaceAddress::interface_index) != 0;
    if (!wanted && !interfaces_.contains(link.index)) continue;
    const auto [place, added] = interfaces_.try_emplace(link.index);
    Interface& interface = place->second;
    const bool came_up = link.running && !interface.link.running;
    interface.link = link;
    if (added) start_steering(interface);
    if (!interface.steerer) continue;
    interface.steerer->update(link, addresses_, observe_only_);
    if (came_up) interface.feed->start();
  }
}

void ArpService::start_steering(Interface& interface) {
  auto filter = interfaces_.size() > kMaxInterfaces
                    ? fail("acmd steers on at most {} interfaces", kMaxInterfaces)
                    : arp::attach_filter(loop_, log_, interface.link.index);
  if (!filter) {
    interface.error = filter.error();
    return log_.warning(Topic::fabric, "{}: not steering: {}", printable(interface.link.name),
                        interface.error);
  }
  interface.filter = std::move(*filter);
  interface.steerer =
      std::make_unique<arp::Steerer>(loop_.scheduler(), log_, *interface.filter,
                                     [this, &interface] { return costs_the_sa(interface.link); });
  const auto fetch = [this, &interface](arp::HintFeed::Done done) {
    return fetch_hints_(interface.link.own.gid().guid, interface.link.pkey(), std::move(done));
  };
  interface.feed = std::make_unique<arp::HintFeed>(loop_.scheduler(), log_, *interface.filter,
                                                   interface.link.pkey().full(), fetch,
                                                   [&interface] { interface.steerer->on_hint(); });
}

// A broadcast needs no path. Without QoS the unicast's path is the one that the connection needs next anyway.
bool ArpService::costs_the_sa(const IpoibLink& link) const {
  const auto under_qos = [&](const PortView& port) {
    return port.info.gid.guid == link.own.gid().guid && port.sa_features && port.sa_features->qos;
  };
  const auto usable = [&](const MapView& map) {
    return map.has_source && map.endpoint.partition.same_partition(link.pkey()) &&
           map.state != MapState::unusable;
  };
  return std::ranges::any_of(resolver_.ports(), under_qos) && std::ranges::none_of(resolver_.maps(), usable);
}

void ArpService::list_hints(ControlCall& call) const {
  static constexpr size_t kHintsPerItem = 512;
  const std::optional<uint64_t> port = call.request().number("port_guid", UINT64_MAX);
  if (!port) call.request().reject("port_guid", "is needed");
  if (!call.arguments_ok()) return;
  // One interface at a time, and of that the last few that are left.
  call.produce([this, &call, guid = Guid{port.value_or(0)}, index = 0, pkey = PKey{},
                left = std::vector<arp::Hint>{}]() mutable {
    if (!left.empty()) {
      const size_t count = std::min(left.size(), kHintsPerItem);
      const std::vector<uint8_t> records = arp::hint_records(std::span{left}.last(count));
      call.item(
          {{"pkey", pkey.to_string()},
           {"records", absl::Base64Escape({reinterpret_cast<const char*>(records.data()), records.size()})}});
      left.resize(left.size() - count);
    } else if (const auto next = interfaces_.upper_bound(index); next != interfaces_.end()) {
      const Interface& interface = next->second;
      index = next->first;
      pkey = interface.link.pkey().full();
      if (interface.filter && interface.link.own.gid().guid == guid) {
        left = interface.filter->hints(arp::kMaxHints);
        for (const InterfaceAddress& own : addresses_) {
          if (own.interface_index == index) left.push_back({own.address, interface.link.own});
        }
      }
    } else {
      call.finish(Json::object());
    }
    return true;
  });
}

void ArpService::add_status(Json& status) const {
  if (!steering_) return;
  Json& list = status["arp_steering"] = Json::array();
  for (const auto& [index, interface] : interfaces_) {
    Json json{{"interface", printable(interface.link.name)},
              {"pkey", interface.link.pkey().full().to_string()},
              {"state", interface.state()},
              {"hints", interface.hints()}};
    interface.counts().for_each(
        [&](std::string_view event, uint64_t count) { json["events"][std::string{event}] = count; });
    if (!interface.error.empty()) json["problem"] = interface.error;
    list.push_back(std::move(json));
  }
}

void ArpService::add_metrics(MetricsPage& page) const {
  Counters<arp::ArpCount> counts = of_former_interfaces_;
  size_t hints = 0;
  size_t steering = 0;
  for (const auto& [index, interface] : interfaces_) {
    counts += interface.counts();
    hints += interface.hints();
    if (interface.steerer && interface.steerer->state() == arp::SteeringState::steering) ++steering;
  }
  page.counters(
      {"arp_events_total", "Under arp_steering, the kernel's solicitations and what became of them."},
      "event", counts);
  page.gauge({"arp_hints", "Addresses for which a port is known to steer to."}, hints);
  page.gauge({"arp_steering_interfaces", "Interfaces on which solicitations are steered."}, steering);
}

void ArpService::add_findings(std::vector<Finding>& findings) const {
  for (Finding& finding : arp::small_table_findings(addresses_)) findings.push_back(std::move(finding));
  for (const auto& each : interfaces_) {
    const Interface& interface = each.second;
    const auto add = [&](std::string_view why, std::string_view cure) {
      findings.push_back(
          {FindingSeverity::warning, Check::arp,
           fmt::format("{}: solicitations are not steered: {}", printable(interface.link.name), why),
           fmt::format("The kernel broadcasts as usual. {}, or turn arp_steering off.", cure)});
    };
    if (!interface.steerer) {
      add(interface.error, "Mend that and run 'acmctl reload'");
    } else if (interface.steerer->state() == arp::SteeringState::failed) {
      add("no peer has replied to the test", "Look with tc for a qdisc or filter that comes before acmd's");
    } else if (interface.steerer->state() == arp::SteeringState::costly) {
      add("under QoS each would cost the SA a request", "Use the fabric map");
    }
  }
}

}  // namespace acmd
