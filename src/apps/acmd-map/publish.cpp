// acmd-map publish: stands by until it has the folder, and then runs a publisher whenever it may.
#include <csignal>

#include "apps/acmd-map/commands.h"
#include "apps/acmd-map/folder.h"
#include "apps/acmd-map/metrics.h"
#include "apps/acmd-map/station.h"

namespace acmd::publisher {
namespace {

constexpr size_t kMaxPolicyFile = 16 << 20;
constexpr Duration kTick = 500ms;
constexpr Duration kTidyInterval = 5s;
constexpr Duration kProgressInterval = 10s;
constexpr Duration kFarewell = 500ms;

Result<std::string> read_policy_file(const std::string& path) {
  if (path.empty()) return fail("--qos-policy names no file");
  return read_whole(path, kMaxPolicyFile).map([](Bytes file) {
    return std::string(file.begin(), file.end());
  });
}

class Service {
 public:
  Service(const std::string& folder, const PublishOptions& options, uint64_t sa_key)
      : options_(options),
        folder_(folder),
        station_(options.access.port, sa_key),
        timer_(station_.loop().scheduler(), [this] { tick(); }) {
    station_.log().set_level(options.verbose ? 1 : 0);
  }

  Result<> run() {
    const Result<bool> claimed = folder_.claim();
    if (!claimed) return tl::unexpected(claimed.error());
    claimed_ = *claimed;
    const auto on_term = station_.loop().on_signal(SIGTERM, [this] { stop(); });
    const auto on_interrupt = station_.loop().on_signal(SIGINT, [this] { stop(); });
    station_.start({.on_port = [this] { publisher_.reset(); },
                    .on_change =
                        [this](PortEvent event) {
                          if (publisher_) publisher_->on_port_change(event);
                        },
                    .on_trap =
                        [this] {
                          if (publisher_) publisher_->on_trap();
                        }});
    timer_.start({});
    station_.loop().run();
    return {};
  }

 private:
  struct Reported {
    TimePoint at;
    bool whole = false;
  };

  TimePoint now() { return station_.loop().scheduler().now(); }

  void tick() {
    if (stop_by_) return leave();
    timer_.start(kTick);
    if (!claimed_) {
      const Result<bool> claimed = folder_.claim();
      claimed_ = claimed.value_or(false);
      if (!claimed_) return rest(claimed ? "standing by: another publisher has the folder" : claimed.error());
    }
    if (folder_.withdrawn()) {
      // A head may have been on its way when the command ran.
      if (publisher_) std::ignore = folder_.withdraw_heads();
      std::ignore = folder_.put_metrics(metrics_text({}, true, now(), map::wall_now()));
      folder_.tidy();
      return rest("the map is withdrawn, until 'acmd-map withdraw --undo'");
    }
    Port* const port = station_.port();
    if (port == nullptr) return rest(fmt::format("waiting: {}", station_.why_no_port()));
    if (publisher_) return;

    resting_.clear();
    reported_.clear();
    station_.log().info(Topic::daemon, "publishing in {}", folder_.name());
    station_.want_traps(true);
    publisher_.emplace(
        station_.loop().scheduler(), station_.log(), port->sa(), folder_, options_.settings,
        Publisher::Hooks{.wall_clock = map::wall_now,
                         .read_policy = [this] { return read_policy_file(options_.policy_file); },
                         .after_look = [this] { after_look(publisher_.value().status()); }});
  }

  void rest(const std::string& why) {
    publisher_.reset();
    station_.want_traps(false);
    if (std::exchange(resting_, why) != why) station_.log().info(Topic::daemon, "{}", why);
  }

  void after_look(const Status& status) {
    // Whatever keeps it from being written keeps the heads too, and that is logged.
    std::ignore = folder_.put_metrics(metrics_text(status, false, now(), map::wall_now()));
    if (!status.error.empty()) return;
    if (now() - tidied_ >= kTidyInterval) {
      tidied_ = now();
      folder_.tidy();
    }
    for (const auto& [pkey, partition] : status.partitions) report(pkey, partition.progress);
  }

  void report(PKey partition, const Progress& progress) {
    Reported& reported = reported_[partition];
    if (progress.whole() ? reported.whole : now() - reported.at < kProgressInterval) return;
    reported = {now(), progress.whole()};
    station_.log().info(Topic::daemon, "partition {}: {}{} of {} rows", partition,
                        progress.whole() ? "whole, with " : "", progress.rows, progress.rows_wanted);
  }

  void stop() {
    publisher_.reset();
    station_.want_traps(false);
    if (!stop_by_) stop_by_ = now() + kFarewell;
    timer_.start({});
  }

  // Or the SA would go on sending traps to nobody.
  void leave() {
    Port* const port = station_.port();
    if (port != nullptr && port->traps().under_way() && now() < stop_by_) return timer_.start(5ms);
    station_.loop().stop();
  }

  const PublishOptions& options_;
  Folder folder_;
  Station station_;
  Timer timer_;
  std::optional<Publisher> publisher_;
  bool claimed_ = false;
  std::string resting_;
  std::map<PKey, Reported> reported_;
  TimePoint tidied_;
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
