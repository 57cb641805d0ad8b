#include "map/publisher/publisher.h"

#include <algorithm>

namespace acmd::publisher {

Publisher::Publisher(Scheduler& scheduler, Log& log, SaClient& sa, MapStore& store, Settings settings,
                     Hooks hooks)
    : scheduler_(scheduler),
      log_(log),
      sa_(sa),
      store_(store),
      settings_(std::move(settings)),
      hooks_(std::move(hooks)),
      reader_(scheduler, sa, settings_.share),
      detector_(scheduler),
      policy_(log),
      mapper_(scheduler, log, reader_, settings_),
      port_(sa.port()),
      timer_(scheduler, [this] { begin_round(); }) {
  timer_.start({});
}

void Publisher::on_port_change(PortEvent event) {
  const PortInfo before = std::exchange(port_, sa_.port());
  if (event == PortEvent::changed && before == port_) return;
  const bool same_sm = event == PortEvent::changed && before.sm_lid == port_.sm_lid && port_.active();
  detector_.suspect(same_sm ? Activity::sweep : Activity::new_sm);
  reader_.cancel();
  end_round(kShortInterval);
}

void Publisher::on_trap() {
  trapped_ = true;
  if (!in_round_) end_round(kShortInterval);
}

void Publisher::ask(Queries queries, void (Publisher::*next)()) {
  reader_.ask(std::move(queries),
              [this, next](const Result<>& done) { done ? (this->*next)() : fail_round(done.error()); });
}

// The features come first: an SA that answers for those and not for the rest wants the key.
void Publisher::poll(void (Publisher::*next)()) {
  const auto take_features = [this](const SaMessage& message) -> Result<> {
    if (message.header.status != SaStatus::ok)
      return fail("the SA refuses to tell its features: {}", describe(message.header.status));
    polled_.features = SaFeatures::load(message.payload);
    return {};
  };
  const auto take_sm = [this](const SaMessage& message) -> Result<> {
    polled_.sm.reset();
    if (message.header.status == SaStatus::ok) polled_.sm = SmRecord::load(message.payload);
    detector_.note(polled_.sm);
    return {};
  };
  ask({{features_request(), {}, take_features}, {sm_request(port_.sm_lid), {}, take_sm}}, next);
}

bool Publisher::may_wait() {
  // Where the last head has expired, a little more time costs nothing.
  const TimePoint now = scheduler_.now();
  if (!wait_until_) wait_until_ = (now - published_at_ < map::kLease ? published_at_ : now) + kLongestWait;
  return now < *wait_until_;
}

void Publisher::begin_round() {
  in_round_ = true;
  trapped_ = false;
  began_ = scheduler_.now();
  began_at_wall_ = hooks_.wall_clock();
  spent_before_ = reader_.spent();
  if (!port_.active()) return fail_round(fmt::format("the port {} is not active", port_.id));
  read_policy();
  reader_.take_loss();
  poll(&Publisher::after_first_poll);
}

bool Publisher::read_policy() {
  const bool changed = policy_.update(hooks_.read_policy());
  if (changed) detector_.await_whole_sweep();
  return changed;
}

QosPlan Publisher::plan_qos() {
  if (policy_.pending() && detector_.whole_sweep_ended()) policy_.loaded();
  QosPlan plan;
  if (polled_.features.qos) {
    plan.profiles = policy_.plan();
    plan.policy = policy_.policy() ? std::optional{*policy_.policy()} : std::nullopt;
  }
  const map::Qos qos = plan.profiles.profiles.qos;
  if (std::exchange(status_.qos, qos) != qos && qos == map::Qos::unknown) {
    log_.warning(Topic::fabric,
                 "QoS is on, and the map answers no question with a service ID or QoS class: {}",
                 policy_.error());
  }
  return plan;
}

void Publisher::after_first_poll() {
  // An SM that restarts is silent for a while, and its count of packets may end where it was.
  if (reader_.take_loss()) detector_.suspect(Activity::sweep);
  if (detector_.sm_at_work() && may_wait()) return check_ports();
  planned_for_ = polled_.features;
  mapper_.begin(port_, detector_.take_activity(), detector_.sm_at_work(), plan_qos());
  work();
}

// No path can be vouched for in mid-sweep. But the list of nodes is as good a word on who is there as the
// SA's answers are, and spares a job its probes. Only the default partition has every port.
void Publisher::check_ports() {
  const auto found = published_.find(kDefaultPKey);
  if (settings_.interval > map::kServedInterval || mapper_.tables().large() || found == published_.end() ||
      !found->second.writer.has_version() ||
      began_.time_since_epoch() - found->second.head.uptime >= map::kLease)
    return end_round(kShortInterval);
  ask({mapper_.tables().find_absent(default_ends_, absent_)}, &Publisher::show_ports);
}

void Publisher::show_ports() {
  const Published& published = published_.at(kDefaultPKey);
  map::Head head = published.head;
  head.shows_ports = true;
  head.shown_later = std::chrono::floor<std::chrono::microseconds>(began_.time_since_epoch() - head.uptime);
  head.absent = std::move(absent_);
  // The next whole round reports a store that fails.
  if (head.absent.size() <= map::kMostAbsent) std::ignore = store_.put(head, published.writer.files());
  end_round(kShortInterval);
}

void Publisher::work() {
  if (Queries queries = mapper_.next(); !queries.empty()) return ask(std::move(queries), &Publisher::work);
  detector_.set_fabric_size(mapper_.tables().switches(), mapper_.tables().physical_ports());
  mapper_.read_much() ? poll(&Publisher::after_last_poll) : publish_all();
}

// Tables from before and after a change can add up to a path that never was. And where one class has proved
// wrong, the next round may find that others are.
void Publisher::after_last_poll() {
  if (!detector_.sm_at_work()) mapper_.on_sm_at_rest();
  // The SA may have confirmed the classes of one policy with the paths of another.
  if (read_policy() || polled_.features != planned_for_) return end_round(kShortInterval);
  if ((detector_.sm_at_work() || mapper_.has_doubts()) && may_wait()) return end_round(kShortInterval);
  publish_all();
}

void Publisher::publish_all() {
  std::erase_if(published_, [this](const auto& each) { return !mapper_.partitions().contains(each.first); });
  std::string error = mapper_.partitions().empty() ? "there is no partition that it can map" : "";
  for (auto& [partition, paths] : mapper_.partitions()) {
    const Result<> stored = publish(partition, paths);
    if (stored) continue;
    ++status_.failed_writes;
    error = stored.error();
  }
  set_error(std::move(error));
  status_.round_cost = reader_.spent() - spent_before_;
  published_at_ = began_;
  wait_until_.reset();
  end_round(mapper_.unsettled() || trapped_ ? kShortInterval : settings_.interval);
  if (hooks_.after_round) hooks_.after_round();
}

Result<> Publisher::publish(PKey partition, PartitionPaths& paths) {
  Published& published = published_[partition];
  if (paths.take_change()) {
    map::Content content = paths.content(published.progress);
    if (partition == kDefaultPKey) default_ends_ = content.ends;
    const Result<> written = published.writer.update(std::move(content));
    if (!written) published.status = {.problem = written.error()};
  }
  if (!published.writer.has_version()) return {};
  if (const std::string problem = paths.problem();
      std::exchange(published.status.problem, problem) != problem && !problem.empty())
    log_.warning(Topic::fabric, "partition {}: {}", partition, problem);

  map::Head head{.partition = partition,
                 .prefix = port_.gid.prefix,
                 .sm_lid = port_.sm_lid,
                 .sm_guid = polled_.sm ? polled_.sm->guid : Guid{},
                 .seen = began_at_wall_,
                 .rows = static_cast<uint32_t>(published.progress.rows),
                 .rows_wanted = static_cast<uint32_t>(published.progress.rows_wanted),
                 .whole = published.progress.whole,
                 .random_sls = mapper_.random_sls(),
                 .uptime = std::chrono::floor<std::chrono::microseconds>(began_.time_since_epoch()),
                 .shows_ports = mapper_.ports_current() && !detector_.sm_at_work()};
  published.writer.name_in(head);
  published.head = head;
  return store_.put(head, published.writer.files()).map([&] { published.status.head = head; });
}

void Publisher::end_round(Duration interval) {
  in_round_ = false;
  // Two polls show that the SM is at rest only if some time lies between them.
  const Duration least = detector_.sm_at_work() ? kShortInterval : Duration{};
  timer_.start(std::max(began_ + interval - scheduler_.now(), least));
}

void Publisher::fail_round(std::string error) {
  ++status_.failed_rounds;
  detector_.suspect(Activity::sweep);
  wait_until_.reset();
  set_error(std::move(error));
  end_round(kRetryInterval);
  if (hooks_.after_round) hooks_.after_round();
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
  status.unmapped = mapper_.unmapped();
  for (const auto& [partition, published] : published_) {
    status.partitions[partition] = published.status;
    if (!published.writer.has_version()) status.unmapped[partition] = published.status.problem;
  }
  if (in_round_ && scheduler_.now() - began_ > 1s) {
    status.reading = mapper_.stage();
    status.share_read = reader_.progress();
  }
  status.slow_cables = mapper_.slow_cables();
  status.changes = mapper_.changes();
  status.requests = reader_.requests();
  status.sa_time = reader_.spent();
  status.oldest_read = mapper_.tables().oldest_read();
  return status;
}

}  // namespace acmd::publisher
