#include "server/control/cache_calls.h"

#include <memory>
#include <nlohmann/json.hpp>

#include "control/records.h"
#include "host/resolver.h"

namespace acmd {

// The hosts file, and then endpoint by endpoint: its addresses, and its paths. Each step sends one
// destination.
class CacheCalls::Listing {
 public:
  Listing(const Resolver& resolver, ControlCall& call) : resolver_(resolver), call_(call) {
    for (const EndpointView& endpoint : resolver.endpoints()) waiting_.push_back(endpoint.id);
    std::ranges::reverse(waiting_);
  }

  void step() {
    if (position_) {
      const std::optional<CachedAddress> entry = endpoint_.partition
                                                     ? resolver_.next_cached_address(endpoint_, *position_)
                                                     : resolver_.next_preloaded_host(*position_);
      entry ? send(*entry) : position_.reset();
    } else if (!destinations_.empty()) {
      const Gid destination = take_last(destinations_);
      for (const CachedPath& entry : resolver_.cached_paths(endpoint_, destination)) send(entry);
      if (destinations_.empty()) take_destinations_after(destination);
    } else if (!waiting_.empty()) {
      endpoint_ = take_last(waiting_);
      position_ = 0;
      take_destinations_after({});
    } else {
      call_.finish(Json::object());
    }
  }

 private:
  template <class T>
  static T take_last(std::vector<T>& list) {
    T last = std::move(list.back());
    list.pop_back();
    return last;
  }

  void take_destinations_after(Gid last) {
    destinations_ = resolver_.cached_destinations(endpoint_, last);
    std::ranges::reverse(destinations_);
  }

  Json entry_json(std::string_view type, std::string_view origin, Duration age) const {
    Json item = Json::object();
    item.get_ref<Json::object_t&>().reserve(9);
    item["type"] = type;
    item["origin"] = origin;
    if (!endpoint_.partition) return item;  // The hosts file is for all endpoints, and has no age.
    item["port"] = endpoint_.port.to_string();
    item["partition"] = endpoint_.partition.to_string();
    item["age_seconds"] = json_seconds(age);
    return item;
  }

  void send(const CachedAddress& entry) {
    Json item = entry_json("address", name_of(entry.origin), entry.age);
    item["address"] = spell(entry.address);
    item["gid"] = entry.gid.to_string();
    item["suspect"] = entry.suspect;
    call_.item(item);
  }

  void send(const CachedPath& entry) {
    Json item = entry_json("path", name_of(entry.origin), entry.age);
    item["suspect"] = entry.suspect;
    item["reason"] = name_of(entry.reason);
    item["used"] = entry.used;
    item["constraints"] = entry.constraints.to_string();
    item["path"] = json_of(entry.path);
    call_.item(item);
  }

  const Resolver& resolver_;
  ControlCall& call_;
  std::vector<EndpointId> waiting_;
  EndpointId endpoint_;
  std::optional<size_t> position_ = 0;  // Among the addresses, until they are all sent.
  std::vector<Gid> destinations_;
};

void CacheCalls::list(ControlCall& call) {
  if (!call.arguments_ok()) return;
  call.produce([listing = std::make_shared<Listing>(resolver_, call)] {
    listing->step();
    return true;
  });
}

void CacheCalls::flush(ControlCall& call) {
  std::vector<Address> destinations = call.request().addresses("destinations");
  const bool all = call.request().flag("all");
  if (all != destinations.empty()) call.request().reject("destinations", "give either these or \"all\"");
  if (!call.arguments_ok()) return;

  Resolver::Flushed total = all ? resolver_.flush() : Resolver::Flushed{};
  call.produce([this, &call, total, destinations = std::move(destinations)]() mutable {
    if (destinations.empty()) {
      call.finish({{"addresses", total.addresses}, {"paths", total.paths}});
      return false;
    }
    const Resolver::Flushed flushed = resolver_.flush(destinations.back());
    destinations.pop_back();
    total.addresses += flushed.addresses;
    total.paths += flushed.paths;
    return true;
  });
}

}  // namespace acmd
