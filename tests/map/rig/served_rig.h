// A MapRig whose publisher is at the SM's LID and serves the map itself, and hosts that find it there.
#pragma once

#include <deque>

#include "map/serving/distributor.h"
#include "tests/map/rig/map_rig.h"

namespace acmd::sim {

class ServedRig final : private publisher::Site {
 public:
  // What the SM's LID does with a query where no publisher runs.
  enum class Otherwise : uint8_t { refuses, is_silent };
  using File = Result<std::vector<uint8_t>>;

  // No publisher runs yet. The cluster must not run on once this is gone.
  explicit ServedRig(Cluster& cluster, std::vector<PKey> pkeys = {kDefaultPKey});

  // The host's daemon uses the map, until it stops.
  void serve(Host& host, MapSetting setting = {});
  // Ends the host's daemon, and frees what it has fetched.
  void retire(Host& host);
  // With a new key. Unless `beside_sm` is false, its port first takes the SM's LID.
  void start(bool beside_sm = true);
  void kill();

  // These two are what a host does. Each waits in the publisher's queue of that kind.
  void ask(const Port& from, const OfferRequest& request, const MapLink::OfferDone& done);
  void get(const std::string& url_path, std::function<void(File)> done);

  publisher::Distributor& distributor() { return distributor_.value(); }
  MapRig& map() { return map_; }

  Otherwise otherwise = Otherwise::refuses;
  bool server_hangs = false;
  std::function<void(const std::string& url_path, File&)> tamper;
  std::optional<Lid> forged_sender;
  std::chrono::milliseconds host_clock_error{};
  // It counts from the next start.
  publisher::Distributor::Servers servers{.urls = [](PKey) { return std::vector<std::string>{"http://sm"}; }};
  size_t queries = 0;
  size_t requests = 0;
  size_t helpers_started = 0;

 private:
  class Link final : public MapLink {
   public:
    Link(ServedRig& rig, Host& host, MapSetting setting)
        : rig_(rig), host_(host), setting_(std::move(setting)) {}

    void forget_files() { loader_ = {}; }
    const MapSetting& setting() const override { return setting_; }
    map::WallTime wall_now() const override {
      return wall_time(rig_.cluster_.scheduler()) + rig_.host_clock_error;
    }
    Ticket ask_for_offer(const PortId& port, const OfferRequest& request, OfferDone done) override;
    void prepare(const std::string& /*base*/) override { ++rig_.helpers_started; }
    Ticket fetch_head(const MapLocation& location, PKey partition, Done done) override;
    Ticket fetch_version(const MapLocation& location, const map::Head& head, Done done) override;

   private:
    void load(const std::string& folder, const map::Head& head, const Callback<File>& done,
              std::map<std::string, File> fetched);

    ServedRig& rig_;
    Host& host_;
    MapSetting setting_;
    map::VersionLoader loader_;
  };

  void put(const std::string& path, Bytes content) override {
    files_[path].assign(content.begin(), content.end());
  }
  void remove(const std::string& path) override { files_.erase(path); }

  Cluster& cluster_;
  std::deque<Link> links_;
  std::map<const Host*, Link*> last_link_;
  MapRig map_;
  std::map<std::string, std::vector<uint8_t>> files_;
  std::optional<publisher::Distributor> distributor_;
  TimePoint agent_free_;
  TimePoint server_free_;
};

}  // namespace acmd::sim
