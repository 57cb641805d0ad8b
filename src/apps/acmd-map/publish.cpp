// acmd-map publish: stands by until it has an active port, the master SM if any, and the folder, and then
// runs a publisher.
#include <csignal>

#include "apps/acmd-map/commands.h"
#include "apps/acmd-map/folder.h"
#include "apps/acmd-map/hint_keeper.h"
#include "apps/acmd-map/metrics.h"
#include "apps/acmd-map/notes.h"
#include "apps/acmd-map/outlet.h"
#include "apps/acmd-map/publisher_port.h"
#include "opensm/finder.h"
#include "systemd/notices.h"

namespace acmd::publisher {
namespace {

constexpr size_t kMaxPolicyFile = 16 << 20;
constexpr Duration kTick = 500ms;
constexpr Duration kNoteInterval = 1s;
// A folder, which may be shared, gets a head that only renews the last about once a second.
constexpr Duration kFolderInterval = 900ms;
constexpr Duration kTidyInterval = 5s;
constexpr Duration kProgressInterval = 5s;
constexpr Duration kFarewell = 500ms;

Result<std::string> read_policy_file(const std::filesystem::path& path) {
  if (path.empty() || path == "none") return "";
  return read_whole(path, kMaxPolicyFile).map([](Bytes file) {
    return std::string(file.begin(), file.end());
  });
}

class Service : private MapStore {
 public:
  Service(const std::string& folder, const PublishOptions& options, uint64_t sa_key)
      : options_(options),
        sa_key_(sa_key),
        folder_(folder),
        access_(options.access.port, sa_key),
        timer_(access_.loop().scheduler(), [this] { tick(); }) {
    access_.log().set_level(options.verbose ? 1 : 0);
  }

  Result<> run() {
    if (const Result<bool> claimed = folder_.claim(); !claimed) return tl::unexpected(claimed.error());
    if (options_.listen) {
      Result<WebAddress> address = WebAddress::open(*options_.listen, access_.log());
      if (!address) return tl::unexpected(address.error());
      outlet_.emplace(access_.loop(), access_.log(), std::move(*address), options_.caches);
    }
    const auto on_term = access_.loop().on_signal(SIGTERM, [this] { stop(); });
    const auto on_interrupt = access_.loop().on_signal(SIGINT, [this] { stop(); });
    access_.start({.on_port =
                       [this] {
                         publisher_.reset();
                         if (outlet_) outlet_->close();
                       },
                   .on_change =
                       [this](PortEvent event) {
                         if (publisher_) publisher_->on_port_change(event);
                         timer_.start({});
                       },
                   .on_trap =
                       [this] {
                         if (publisher_) publisher_->on_trap();
                       }});
    systemd::Heartbeat heartbeat{access_.loop().scheduler()};
    heartbeat.start();
    systemd::notify_ready();
    timer_.start({});
    access_.loop().run();
    return {};
  }

 private:
  struct Reported {
    TimePoint at;
    bool whole = false;
  };

  TimePoint now() { return access_.loop().scheduler().now(); }

  // A full disk keeps nothing from the hosts that fetch from this process.
  Result<> put(const map::Head& head, VersionFiles files) override {
    Distributor* const distributor = outlet_ ? outlet_->distributor() : nullptr;
    if (distributor != nullptr && !folder_.withdrawn()) std::ignore = distributor->put(head, files);
    map::Head& stored = stored_[head.partition];
    if (head.version == stored.version && head.uptime - stored.uptime < kFolderInterval) return {};
    notes_due_ = true;
    return folder_.put(head, files).map([&] { stored = head; });
  }

  void tick() {
    if (stop_by_) return leave();
    timer_.start(kTick);
    const std::string before = std::exchange(resting_, settle());
    if (!resting_.empty() && resting_ != before) access_.log().info(Topic::daemon, "{}", resting_);
    const Status status = publisher_ ? publisher_->status() : Status{};
    if (resting_ != before || !status.reading.empty() || now() - noted_ >= kNoteInterval) write_notes(status);
    log_progress(status);
  }

  // Starts or ends the publisher. Returns why none runs, or nothing.
  std::string settle() {
    sm_ = access_.follow_sm();
    Port* const port = access_.port();
    if (port == nullptr) return give_way(fmt::format("waiting: {}", access_.why_no_port()));
    if (!port->info().active())
      return give_way(fmt::format("waiting: the port {} is not active", port->info().id));
    if (sm_ == PublisherPort::Sm::standby && options_.follows_sm)
      return give_way(fmt::format("standing by: the master SM is at LID {}", port->info().sm_lid));
    const Result<bool> claimed = folder_.claim();
    if (!claimed.value_or(false))
      return give_way(claimed ? "standing by: another publisher has the folder" : claimed.error());
    claimed_ = true;
    if (folder_.withdrawn()) {
      // A head may have been on its way when the command ran.
      if (publisher_) std::ignore = folder_.withdraw_heads();
      folder_.tidy();
      end_publisher(&port->info());
      return "the map is withdrawn, until 'acmd-map withdraw --undo'";
    }
    follow_configuration(port->info().gid.guid);
    if (outlet_) outlet_->open(port->info());
    if (!publisher_) start_publisher(*port);
    if (!reported_.empty()) hints_.refresh(port->info().gid.guid);
    return {};
  }

  std::string give_way(std::string why) {
    end_publisher();
    folder_.release();
    claimed_ = false;
    return why;
  }

  void end_publisher(const PortInfo* withdrawn_at = nullptr) {
    publisher_.reset();
    access_.want_traps(false);
    if (outlet_) outlet_->close(withdrawn_at);
  }

  void start_publisher(Port& port) {
    reported_.clear();
    stored_.clear();
    access_.log().info(Topic::daemon, "publishing in {}", folder_.name());
    if (outlet_ && !outlet_->urls().empty())
      access_.log().info(Topic::daemon, "serving at {}", outlet_->urls().front());
    access_.want_traps(true);
    Settings settings = options_.settings;
    settings.has_key = sa_key_ != 0;
    settings.engine_chooses_sls = engine_chooses_sls_;
    if (outlet_) settings.interval = map::kServedInterval;
    publisher_.emplace(
        access_.loop().scheduler(), access_.log(), port.sa(), static_cast<MapStore&>(*this), settings,
        Publisher::Hooks{.wall_clock = map::wall_now,
                         .read_policy = [this, guid = port.info().gid.guid] { return read_policy(guid); },
                         .after_round = [this] { after_round(publisher_.value().status()); }});
  }

  // While the SM restarts, what it last had stays.
  void follow_configuration(Guid port) {
    if (sm_ == PublisherPort::Sm::none) return;
    const opensm::Configuration found = finder_.find(port);
    if (found.sa_key &&
        std::exchange(engine_chooses_sls_, found.engine_chooses_sls) != found.engine_chooses_sls)
      publisher_.reset();
    if (!options_.access.key_file.empty()) return;
    const Result<uint64_t>& key = found.sa_key;
    if (!key && sa_key_ == 0 && !publisher_)
      access_.log().warning(Topic::daemon, "the SA key is not known: {}", key.error());
    if (!key || std::exchange(sa_key_, *key) == *key) return;
    access_.set_sa_key(sa_key_);
    publisher_.reset();
  }

  Result<std::string> read_policy(Guid port) {
    if (!options_.policy_file.empty()) return read_policy_file(options_.policy_file);
    const auto file =
        sm_ != PublisherPort::Sm::none ? finder_.find(port).policy_file : fail("no SM runs on this port");
    if (!file) return fail("{}; give --qos-policy the SM's file, or 'none'", file.error());
    return read_policy_file(*file);
  }

  void after_round(const Status& status) {
    if (std::exchange(notes_due_, false) || !status.error.empty()) write_notes(status);
    if (!status.error.empty()) return;
    if (now() - tidied_ >= kTidyInterval) {
      tidied_ = now();
      folder_.tidy();
      write_names();
    }
    for (const auto& [pkey, partition] : status.partitions) {
      if (partition.head) report(pkey, *partition.head);
    }
  }

  void write_notes(const Status& status) {
    noted_ = now();
    Serving serving{.resting = resting_};
    if (outlet_ && outlet_->distributor() != nullptr)
      serving = {resting_, outlet_->problem(), outlet_->urls(), outlet_->distributor()->hosts()};
    const auto metrics_of = [&, withdrawn = folder_.withdrawn()](const Status& shown) {
      return metrics_text(shown, withdrawn, serving, now(), map::wall_now());
    };
    if (outlet_) {
      const Status shown = without_tenants(status);
      outlet_->put_note(kMetricsFile, metrics_of(shown));
      outlet_->put_note(kStatusFile, public_status_text(shown, serving, map::wall_now()));
    }
    // One that stands by says so in the folder, unless another has that.
    const bool borrowed = !claimed_ && folder_.claim().value_or(false);
    if (!claimed_ && !borrowed) return;
    // Whatever keeps these from being written keeps the heads too, and that is logged.
    std::ignore = folder_.put_note(kMetricsFile, metrics_of(status));
    std::ignore = folder_.put_note(kReportFile, report_text(status, serving, map::wall_now()));
    if (borrowed) folder_.release();
  }

  void write_names() {
    std::string names = names_text(publisher_.value().nodes());
    if (names != names_ && folder_.put_note(kNamesFile, names)) names_ = std::move(names);
  }

  void log_progress(const Status& status) {
    if (status.reading.empty() || !status.error.empty()) return;
    if (!status.partitions.empty() || now() - progress_logged_ < kProgressInterval) return;
    progress_logged_ = now();
    access_.log().info(Topic::daemon, "reading {}: {:.0f}%", status.reading, 100 * status.share_read);
  }

  void report(PKey partition, const map::Head& head) {
    Reported& reported = reported_[partition];
    if (head.whole ? reported.whole : now() - reported.at < kProgressInterval) return;
    reported = {now(), head.whole};
    access_.log().info(Topic::daemon, "partition {}: {}{}% of the paths", partition,
                       head.whole ? "whole, with " : "", percent_of_paths(head.rows, head.rows_wanted));
  }

  void stop() {
    end_publisher();
    if (!stop_by_) stop_by_ = now() + kFarewell;
    timer_.start({});
  }

  // Or the SA would go on sending traps to nobody.
  void leave() {
    Port* const port = access_.port();
    if (port != nullptr && port->traps().under_way() && now() < stop_by_) return timer_.start(5ms);
    access_.loop().stop();
  }

  const PublishOptions& options_;
  uint64_t sa_key_;
  bool engine_chooses_sls_ = false;
  Folder folder_;
  PublisherPort access_;
  PublisherPort::Sm sm_{};
  opensm::Finder finder_;
  Timer timer_;
  std::optional<Outlet> outlet_;
  std::optional<Publisher> publisher_;
  HintKeeper hints_{access_.loop(), folder_, [this](PKey partition, std::string_view name, Bytes file) {
                      if (Distributor* const distributor = outlet_ ? outlet_->distributor() : nullptr)
                        distributor->put_signed(partition, name, file);
                    }};
  bool claimed_ = false;
  std::string resting_;
  std::map<PKey, Reported> reported_;
  std::map<PKey, map::Head> stored_;  // In the folder.
  bool notes_due_ = false;
  std::string names_;
  TimePoint noted_;
  TimePoint tidied_;
  TimePoint progress_logged_;
  std::optional<TimePoint> stop_by_;
};

}  // namespace

Result<bool> publish(const std::string& folder, const PublishOptions& options) {
  const Result<uint64_t> key = read_sa_key(options.access.key_file);
  if (!key) return tl::unexpected(key.error());
  if (!options.policy_file.empty()) {
    if (const auto policy = read_policy_file(options.policy_file); !policy)
      return tl::unexpected(policy.error());
  }
  // A closed log or a limit on the size of files is no reason to die.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  return Service{folder, options, *key}.run().map([] { return true; });
}

Result<bool> withdraw(const std::string& folder, bool undo) {
  const Folder files{folder};
  return files.partitions().and_then([&](const std::vector<PKey>& partitions) -> Result<bool> {
    if (partitions.empty() && !files.withdrawn()) return fail("{} holds no map", files.name());
    if (const Result<> done = undo ? files.restore() : files.withdraw(); !done)
      return tl::unexpected(done.error());
    if (undo) {
      fmt::print("The publisher may make the map again.\n");
    } else {
      fmt::print("The map is withdrawn. Hosts stop using it within {}.\n",
                 human(map::kLease + map::kMaxSkew));
    }
    return true;
  });
}

}  // namespace acmd::publisher
