// acmd-map publish: stands by until it has the folder, and then runs a publisher whenever it may.
#include <csignal>

#include "apps/acmd-map/commands.h"
#include "apps/acmd-map/folder.h"
#include "apps/acmd-map/metrics.h"
#include "apps/acmd-map/notes.h"
#include "apps/acmd-map/publisher_port.h"

namespace acmd::publisher {
namespace {

constexpr size_t kMaxPolicyFile = 16 << 20;
constexpr Duration kTick = 500ms;
constexpr Duration kTidyInterval = 5s;
constexpr Duration kProgressInterval = 5s;
constexpr Duration kFarewell = 500ms;

Result<std::string> read_policy_file(const std::string& path) {
  if (path.empty()) return fail("--qos-policy names no file; give it the SM's, or 'none'");
  if (path == "none") return "";
  return read_whole(path, kMaxPolicyFile).map([](Bytes file) {
    return std::string(file.begin(), file.end());
  });
}

class Service {
 public:
  Service(const std::string& folder, const PublishOptions& options, uint64_t sa_key)
      : options_(options),
        folder_(folder),
        access_(options.access.port, sa_key),
        timer_(access_.loop().scheduler(), [this] { tick(); }) {
    access_.log().set_level(options.verbose ? 1 : 0);
  }

  Result<> run() {
    const Result<bool> claimed = folder_.claim();
    if (!claimed) return tl::unexpected(claimed.error());
    claimed_ = *claimed;
    const auto on_term = access_.loop().on_signal(SIGTERM, [this] { stop(); });
    const auto on_interrupt = access_.loop().on_signal(SIGINT, [this] { stop(); });
    access_.start({.on_port = [this] { publisher_.reset(); },
                   .on_change =
                       [this](PortEvent event) {
                         if (publisher_) publisher_->on_port_change(event);
                       },
                   .on_trap =
                       [this] {
                         if (publisher_) publisher_->on_trap();
                       }});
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
      std::ignore = folder_.put_note(kMetricsFile, metrics_text({}, true, now(), map::wall_now()));
      folder_.tidy();
      return rest("the map is withdrawn, until 'acmd-map withdraw --undo'");
    }
    Port* const port = access_.port();
    if (port == nullptr) return rest(fmt::format("waiting: {}", access_.why_no_port()));
    if (publisher_) return show_progress(publisher_->status());

    resting_.clear();
    reported_.clear();
    access_.log().info(Topic::daemon, "publishing in {}", folder_.name());
    access_.want_traps(true);
    publisher_.emplace(
        access_.loop().scheduler(), access_.log(), port->sa(), folder_, options_.settings,
        Publisher::Hooks{.wall_clock = map::wall_now,
                         .read_policy = [this] { return read_policy_file(options_.policy_file); },
                         .after_round = [this] { after_round(publisher_.value().status()); }});
  }

  void rest(const std::string& why) {
    publisher_.reset();
    access_.want_traps(false);
    if (std::exchange(resting_, why) != why) access_.log().info(Topic::daemon, "{}", why);
  }

  void after_round(const Status& status) {
    // Whatever keeps it from being written keeps the heads too, and that is logged.
    std::ignore = folder_.put_note(kMetricsFile, metrics_text(status, false, now(), map::wall_now()));
    std::ignore = folder_.put_note(kReportFile, report_text(status, map::wall_now()));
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

  void write_names() {
    std::string names = names_text(publisher_.value().nodes());
    if (names != names_ && folder_.put_note(kNamesFile, names)) names_ = std::move(names);
  }

  void show_progress(const Status& status) {
    if (status.reading.empty() || !status.error.empty()) return;
    std::ignore = folder_.put_note(kReportFile, report_text(status, map::wall_now()));
    if (!status.partitions.empty() || now() - progress_logged_ < kProgressInterval) return;
    progress_logged_ = now();
    access_.log().info(Topic::daemon, "reading {}: {:.0f}%", status.reading, 100 * status.share_read);
  }

  void report(PKey partition, const map::Head& head) {
    Reported& reported = reported_[partition];
    if (head.whole ? reported.whole : now() - reported.at < kProgressInterval) return;
    reported = {now(), head.whole};
    access_.log().info(Topic::daemon, "partition {}: {}{} of {} rows", partition,
                       head.whole ? "whole, with " : "", head.rows, head.rows_wanted);
  }

  void stop() {
    publisher_.reset();
    access_.want_traps(false);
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
  Folder folder_;
  PublisherPort access_;
  Timer timer_;
  std::optional<Publisher> publisher_;
  bool claimed_ = false;
  std::string resting_;
  std::map<PKey, Reported> reported_;
  std::string names_;
  TimePoint tidied_;
  TimePoint progress_logged_;
  std::optional<TimePoint> stop_by_;
};

}  // namespace

Result<bool> publish(const std::string& folder, PublishOptions options) {
  const Result<uint64_t> key = read_sa_key(options.access.key_file);
  if (!key) return tl::unexpected(key.error());
  if (!options.policy_file.empty()) {
    if (const auto policy = read_policy_file(options.policy_file); !policy)
      return tl::unexpected(policy.error());
  }
  // A closed log or a limit on the size of files is no reason to die.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  options.settings.has_key = *key != 0;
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
