#include "map/publisher/publisher.h"

#include <algorithm>

namespace acmd::publisher {
namespace {

constexpr double kRenewalPart = 0.2;
constexpr Duration kLeastEarlyLookInterval = 250ms;
// Timers are coarse, and what one pause has in excess is taken from the next.
constexpr Duration kTimerSlack = 2ms;
// Looks may use up the share, but they never stop the reading altogether.
constexpr Duration kLongestStarvation = 10s;
// Each version costs each busy host a download, so one that only adds paths waits this long for each end.
constexpr Duration kVersionPausePerEnd = 1ms;

Duration at_share(Duration cost, double share) { return std::chrono::duration_cast<Duration>(cost / share); }

}  // namespace

Publisher::Publisher(Scheduler& scheduler, Log& log, SaClient& sa, Shelf& shelf, Settings settings,
                     Hooks hooks)
    : scheduler_(scheduler),
      log_(log),
      sa_(sa),
      shelf_(shelf),
      settings_(std::move(settings)),
      hooks_(std::move(hooks)),
      reader_(scheduler, sa),
      lookout_(scheduler, reader_),
      atlas_(scheduler, log, shelf),
      port_(sa.port()),
      timer_(scheduler, [this] { step(); }) {
  timer_.start({});
}

void Publisher::on_port_change(PortEvent event) {
  const PortInfo before = std::exchange(port_, sa_.port());
  if (event == PortEvent::changed && before == port_) return;
  if (event != PortEvent::changed || before.sm_lid != port_.sm_lid || !port_.active()) atlas_.distrust_sm();
  reader_.cancel();
  asking_ = sighted_ = false;
  on_trap();
}

void Publisher::on_trap() {
  trapped_ = true;
  if (!asking_) timer_.start({});
}

void Publisher::step() {
  const TimePoint now = scheduler_.now();
  const Duration least = trapped_ || atlas_.wants_look() ? kLeastEarlyLookInterval : kLeastLookInterval;
  const TimePoint next_look =
      look_began_ + std::clamp(at_share(status_.look_time, settings_.share / 2), least, kMostLookInterval);
  if (now >= next_look) return look();

  TimePoint wake = next_look;
  if (sighted_ && !atlas_.wants_look()) {
    if (now < rested_at_) return timer_.start(std::min(wake, rested_at_) - now);
    if (const std::optional<Task> task = atlas_.next_task()) {
      const TimePoint due =
          task->need != Need::oldest ? now : std::max(next_renewal_, task->last_read + kLeastRowAge);
      if (due <= now) return read(*task);
      wake = std::min(wake, due);
    }
  }
  timer_.start(wake - now);
}

void Publisher::read(const Task& task) {
  asking_ = true;
  last_read_ = scheduler_.now();
  reader_.line(task.line, atlas_.fields(task.line), [this, task](Result<Reading> reading) {
    asking_ = false;
    const Duration cost = std::min(scheduler_.now() - last_read_, kMostLookInterval);
    rested_at_ = std::max(rested_at_, last_read_ - kTimerSlack) + at_share(cost, settings_.share);
    if (task.need == Need::oldest)
      next_renewal_ = last_read_ + at_share(cost, settings_.share * kRenewalPart);
    if (reading) {
      atlas_.take_reading(std::move(*reading));
    } else {
      log_.verbose(Topic::fabric, "{}: {}", task.line.end.guid, reading.error());
      atlas_.take_failure(task.line);
    }
    timer_.start({});
  });
}

std::vector<PKey> Publisher::partitions() const {
  std::vector<PKey> found;
  for (const PKey pkey : port_.pkeys) {
    const auto same = [pkey](PKey other) { return pkey.same_partition(other); };
    if (!pkey || !pkey.is_full() || std::ranges::any_of(found, same)) continue;
    if (settings_.partitions.empty() || std::ranges::any_of(settings_.partitions, same))
      found.push_back(pkey);
  }
  return found;
}

void Publisher::look() {
  look_began_ = scheduler_.now();
  trapped_ = false;
  const map::WallTime began = hooks_.wall_clock();
  const std::vector<PKey> wanted = partitions();
  if (!port_.active()) return end_look(fail("the port {} is not active", port_.id), began, {});
  for (const PKey partition : settings_.partitions) {
    if (std::ranges::find(wanted, partition.full()) != wanted.end()) continue;
    log_.warning(Topic::fabric, "partition {} has no map, since {} is not a full member", partition,
                 port_.id);
  }
  if (wanted.empty())
    return end_look(fail("the port {} is a full member of no partition to map", port_.id), began, {});

  if (atlas_.set_policy(hooks_.read_policy())) lookout_.restart_sweep_count();
  asking_ = true;
  lookout_.look(atlas_.plan_look(wanted, {port_.gid.guid, port_.lid}),
                [this, began, taken = reader_.time_taken()](Result<Sight> sight) {
                  end_look(std::move(sight), began, reader_.time_taken() - taken);
                });
}

void Publisher::end_look(Result<Sight> sight, map::WallTime began, Duration cost) {
  asking_ = false;
  sighted_ = sight.has_value();
  status_.look_time = cost;
  const TimePoint rested = std::max(rested_at_, look_began_) + at_share(cost, settings_.share);
  rested_at_ = std::max(rested_at_, std::min(rested, last_read_ + kLongestStarvation));
  timer_.start({});

  std::string error;
  if (sight) {
    const auto& sm = sight->sm;
    const map::Head head{.prefix = port_.gid.prefix,
                         .sm_lid = port_.sm_lid,
                         .sm_guid = sm ? sm->guid : Guid{},
                         .seen = began,
                         .random_sls = sight->random_sls};
    atlas_.take_sight(std::move(*sight), head.prefix);
    std::erase_if(editions_, [this](const auto& each) { return !atlas_.sheets().contains(each.first); });
    for (auto& [partition, sheet] : atlas_.sheets()) {
      const Result<> stored = publish(partition, sheet, head);
      if (stored) continue;
      ++status_.failed_writes;
      error = stored.error();
    }
  } else {
    ++status_.failed_looks;
    error = sight.error();
  }
  set_error(std::move(error));
  if (hooks_.after_look) hooks_.after_look();
}

Result<> Publisher::publish(PKey partition, Sheet& sheet, map::Head head) {
  Edition& edition = editions_[partition];
  const Progress progress = sheet.progress();
  const bool worth_it =
      progress.whole() || progress.rows >= 2 * edition.progress.rows ||
      scheduler_.now() - edition.made >= kVersionPausePerEnd * static_cast<int64_t>(sheet.size());
  if (sheet.has_lost() || (sheet.has_gained() && worth_it)) {
    map::Content content = sheet.edition();
    content.prefix = head.prefix;
    content.profiles = atlas_.profiles();
    edition.file = map::compress(content.encode());
    edition.digest = map::Digest::of(edition.file);
    edition.progress = progress;
    edition.made = scheduler_.now();
  }
  head.partition = partition;
  head.version = edition.digest;
  head.version_size = static_cast<uint32_t>(edition.file.size());
  head.rows = static_cast<uint32_t>(edition.progress.rows);
  head.rows_wanted = static_cast<uint32_t>(edition.progress.rows_wanted);
  head.whole = edition.progress.whole();
  return shelf_.put(head, edition.file).map([&] { edition.stored = head; });
}

void Publisher::set_error(std::string error) {
  if (error == status_.error) return;
  if (error.empty()) {
    log_.info(Topic::daemon, "the map is renewed again");
  } else {
    log_.warning(Topic::daemon, "the map is not renewed: {}", error);
  }
  status_.error = std::move(error);
}

Status Publisher::status() const {
  Status status = status_;
  for (const auto& [partition, edition] : editions_) {
    status.partitions[partition] = {atlas_.sheets().at(partition).progress(), edition.stored};
  }
  status.qos = atlas_.profiles().qos;
  status.changes = atlas_.changes();
  status.requests = reader_.requests();
  status.sa_time = reader_.time_taken();
  return status;
}

}  // namespace acmd::publisher
