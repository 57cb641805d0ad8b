#include "fabric/adapters.h"

#include <infiniband/umad.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <list>
#include <map>
#include <optional>
#include <set>

#include "fabric/device.h"
#include "fabric/device_thread.h"
#include "fabric/folder_watch.h"
#include "fabric/rename_watch.h"
#include "fabric/ud_link.h"
#include "fabric/umad_link.h"
#include "fabric/umad_probe_link.h"

namespace acmd {
namespace {

// A new device's nodes appear before udev has renamed it and set their permissions. So look only after this
// long, and then not while udev is busy, unless it never ends.
constexpr Duration kSettleTime = 100ms;
constexpr Duration kUdevTimeout = 30s;
constexpr const char* kUdevBusyFlag = "/run/udev/queue";

// A device that has failed may recover with no sign. It gets this many looks, over about two minutes.
constexpr int kMaxRetries = 8;

// An adapter whose firmware takes this long counts as hung.
constexpr Duration kHungAfter = 10s;
// The start waits so long for the adapters. A slower one is taken up when it answers.
constexpr Duration kStartWait = 3s;
constexpr Duration kNewSmWait = 100ms;
// For all adapters to release their queue pairs.
constexpr Duration kStopWait = 1s;

// Opens an adapter and reads its ports, on the adapter's thread.
struct Opening {
  void run() {
    errno = 0;
    auto opened = Device::open(found);
    const bool our_lack = errno == EACCES || errno == EPERM || errno == ENOENT || errno == EMFILE ||
                          errno == ENFILE || errno == ENOMEM;
    auto read = opened.and_then(&Device::read_ports);
    if (!read) {
      const std::string name = current_name(found);
      fault = {name, read.error(), /*broken=*/opened || !our_lack};
      if (fault->broken)
        fault->problem = fmt::format("adapter {} has failed: {}", printable(name), read.error());
      return;
    }
    ports = std::move(*read);
    for (const PortInfo& port : ports) {
      if (port.infiniband && opened->read_sm(port.id.number).runs_here) with_sm.insert(port.id.number);
    }
    if (std::ranges::any_of(ports, &PortInfo::infiniband))
      device = std::make_shared<Device>(std::move(*opened));
  }

  std::shared_ptr<DeviceList> list;  // It keeps `found` alive.
  ibv_device* found = nullptr;
  // Closed where no port is InfiniBand: it would only cost memory and wake-ups.
  std::shared_ptr<Device> device;
  std::vector<PortInfo> ports;
  std::set<uint8_t> with_sm;
  std::optional<AdapterFault> fault;
};

AdapterFault hang_of(const std::string& device) {
  return {device, fmt::format("adapter {} hangs: its firmware does not answer", printable(device)),
          /*broken=*/true};
}

}  // namespace

struct Adapters::State {
  struct PortNews {
    bool was_down = false;
    bool reregister = false;
    std::optional<Lid> unless_sm_at;  // There was no event: the SA at that LID has only been silent.
  };

  struct Adapter {
    Adapter(State& all, ibv_device* found)
        : name(current_name(found)),
          index(ibv_get_device_index(found)),
          hang_timer(all.loop.scheduler(), [this, &all] { all.on_hang(*this); }) {}
    Adapter(const Adapter&) = delete;
    Adapter& operator=(const Adapter&) = delete;
    ~Adapter() { close(); }

    void close() {
      events = {};
      if (device) thread.run([last_owner = std::move(device)] {});
    }

    // The kernel gives a device that comes back a new index. One with a new name is opened anew, since the
    // address file and the operator go by that.
    bool is(ibv_device* other) const {
      return name == current_name(other) && index == ibv_get_device_index(other);
    }

    std::string name;
    int index = 0;
    std::shared_ptr<Device> device;  // Null where no port is InfiniBand.
    bool announced = false;          // The listener knows of its ports.
    EventLoop::Watch events;
    std::map<uint8_t, PortNews> news;  // The ports that are yet to be read.
    DeviceThread thread;
    EventLoop::Watch thread_watch;
    bool reading = false;  // It is being opened, or a port read.
    Timer hang_timer;
    bool hung = false;
    std::optional<AdapterFault> unopened;
    std::optional<std::string> failure;
    std::vector<std::pair<uint8_t, Guid>> guids;  // Of each port's GIDs.
    std::set<uint8_t> with_sm;
  };

  State(EventLoop& event_loop, Log& daemon_log) : loop(event_loop), log(daemon_log) {}

  void on_device_news() {
    retries_left = kMaxRetries;
    retry_backoff.reset();
    settle_by = loop.scheduler().now() + kUdevTimeout;
    scan_timer.start_within(kSettleTime);
  }

  void on_scan_timer() {
    if (loop.scheduler().now() < settle_by && access(kUdevBusyFlag, F_OK) == 0)
      return scan_timer.start(kSettleTime);
    scan();
  }

  void retry_later() {
    if (retries_left == 0) return;
    --retries_left;
    scan_timer.start_within(retry_backoff.next(loop.scheduler()));
  }

  void scan() {
    auto listed = DeviceList::get();
    if (!listed) return report(listed.error());
    const auto list = std::make_shared<DeviceList>(std::move(*listed));
    const auto devices = list->devices();
    remove_if([&](const Adapter& adapter) {
      return std::ranges::none_of(devices, [&](ibv_device* device) { return adapter.is(device); });
    });
    for (ibv_device* device : devices) {
      const auto known =
          std::ranges::find_if(adapters, [&](const Adapter& adapter) { return adapter.is(device); });
      Adapter& adapter = known == adapters.end() ? adapters.emplace_back(*this, device) : *known;
      if (adapter.thread.fd() < 0) {
        report(fmt::format("cannot open {}: there are too many open files", printable(adapter.name)));
        adapters.pop_back();
      } else if (!adapter.announced) {
        open(adapter, {list, device});
      } else if (adapter.device) {
        // A link that could not be opened before may have its node or its permissions now.
        for (unsigned port = 1; port <= adapter.device->limits().phys_port_cnt; ++port) {
          adapter.news[static_cast<uint8_t>(port)].unless_sm_at.reset();
        }
        read_next_port(adapter);
      }
    }
  }

  void report(const std::string& problem) {
    if (problem != last_problem) log.error(Topic::fabric, "{}", problem);
    last_problem = problem;
    retry_later();
  }

  static void offload(Adapter& adapter, std::function<void()> work, std::function<void()> done) {
    if (!adapter.thread.busy()) adapter.hang_timer.start(kHungAfter);
    adapter.thread.run(std::move(work), std::move(done));
  }

  void collect(Adapter& adapter) const {
    if (std::exchange(adapter.hung, false))
      log.info(Topic::fabric, "adapter {} answers again", printable(adapter.name));
    adapter.thread.collect();
    adapter.thread.busy() ? adapter.hang_timer.start(kHungAfter) : adapter.hang_timer.stop();
  }

  // Its links stay: to close or change them would take the firmware too, and the ports may still carry data.
  void on_hang(Adapter& adapter) const {
    adapter.hung = true;
    log.error(Topic::fabric, "{}", hang_of(adapter.name).problem);
  }

  void open(Adapter& adapter, Opening what) {
    if (std::exchange(adapter.reading, true)) return;
    if (!adapter.unopened) {
      adapter.thread_watch =
          loop.watch(adapter.thread.fd(), [this, &adapter](EventLoop::Ready) { collect(adapter); });
    }
    const auto opening = std::make_shared<Opening>(std::move(what));
    offload(
        adapter, [opening] { opening->run(); }, [this, &adapter, opening] { take_up(adapter, *opening); });
  }

  void take_up(Adapter& adapter, Opening& opening) {
    adapter.reading = false;
    const bool infiniband = opening.device != nullptr;
    const std::string shown = printable(adapter.name);
    if (infiniband && umad_module_missing())
      opening.fault = {adapter.name, fmt::format("cannot use {} yet: run 'modprobe ib_umad'", shown)};
    adapter.unopened = opening.fault;
    if (opening.fault) return report(opening.fault->problem);

    adapter.announced = true;
    last_problem.clear();
    if (infiniband) {
      log.verbose(Topic::fabric, "found device {}", shown);
      adapter.device = std::move(opening.device);
      adapter.with_sm = opening.with_sm;
      adapter.events = loop.watch(adapter.device->context()->async_fd,
                                  [this, &adapter](EventLoop::Ready) { on_events(adapter); });
    } else {
      log.verbose(Topic::fabric, "passing over device {}, which has no InfiniBand port", shown);
    }
    for (const PortInfo& port : opening.ports) update_port(adapter, port, PortEvent::changed);
  }

  void remove_if(auto&& gone) {
    for (auto adapter = adapters.begin(); adapter != adapters.end();) {
      if (!gone(*adapter)) {
        ++adapter;
        continue;
      }
      if (adapter->failure) {
        log.warning(Topic::fabric, "lost device {}: {}", printable(adapter->name), *adapter->failure);
      } else {
        log.verbose(Topic::fabric, "device {} is gone", printable(adapter->name));
      }
      if (adapter->announced) listener.remove_device(adapter->name);
      adapter = adapters.erase(adapter);
    }
  }

  // Its links may be on the call stack, so it goes a moment later.
  void mark_failed(Adapter& adapter, std::string reason) {
    if (!adapter.failure) adapter.failure = std::move(reason);
    adapter.events = {};
    failure_timer.start({});
  }

  void remove_failed() {
    remove_if([](const Adapter& adapter) { return adapter.failure.has_value(); });
    if (loop.scheduler().now() - last_failure > 10min) {
      retries_left = kMaxRetries;
      retry_backoff.reset();
    }
    last_failure = loop.scheduler().now();
    retry_later();
  }

  // One change brings several events, so read them all and then each port once.
  void on_events(Adapter& adapter) {
    const auto news_of = [&adapter](uint8_t port) -> PortNews& {
      adapter.news[port].unless_sm_at.reset();
      return adapter.news[port];
    };
    ibv_async_event event{};
    while (adapter.device && ibv_get_async_event(adapter.device->context(), &event) == 0) {
      ibv_ack_async_event(&event);
      const auto port = static_cast<uint8_t>(event.element.port_num);
      switch (event.event_type) {
        case IBV_EVENT_DEVICE_FATAL: return mark_failed(adapter, "it has failed, or is being removed");
        case IBV_EVENT_CQ_ERR: return mark_failed(adapter, "a completion queue has failed");
        case IBV_EVENT_PORT_ERR: news_of(port).was_down = true; break;
        case IBV_EVENT_CLIENT_REREGISTER: news_of(port).reregister = true; break;
        case IBV_EVENT_PORT_ACTIVE:
        case IBV_EVENT_LID_CHANGE:
        case IBV_EVENT_GID_CHANGE:
        case IBV_EVENT_PKEY_CHANGE:
        case IBV_EVENT_SM_CHANGE: news_of(port); break;
        default: break;  // A queue pair's errors also show in its completions.
      }
    }
    if (errno != EAGAIN && errno != EINTR) {
      return mark_failed(adapter, fmt::format("cannot read its events: {}", std::strerror(errno)));
    }
    read_next_port(adapter);
  }

  void read_next_port(Adapter& adapter) {
    if (!adapter.device || adapter.failure || adapter.reading || adapter.news.empty()) return;
    adapter.reading = true;
    const uint8_t number = adapter.news.begin()->first;
    const PortNews news = adapter.news.extract(number).mapped();
    const auto read = std::make_shared<std::pair<SmState, std::optional<Result<PortInfo>>>>();
    offload(
        adapter,
        [device = adapter.device, number, news, read] {
          auto& [sm, port] = *read;
          sm = device->read_sm(number);
          if (news.unless_sm_at != sm.master) port = device->read_port(number);
        },
        [this, &adapter, number, news, read] {
          const auto& [sm, port] = *read;
          adapter.with_sm.erase(number);
          if (sm.runs_here) adapter.with_sm.insert(number);
          if (port && !adapter.failure) tell(adapter, *port, news);
          adapter.reading = false;
          read_next_port(adapter);
        });
  }

  void tell(Adapter& adapter, const Result<PortInfo>& port, PortNews news) {
    if (!port) return mark_failed(adapter, port.error());
    if (news.was_down) update_port(adapter, *port, PortEvent::was_down);
    if (news.reregister) update_port(adapter, *port, PortEvent::reregister);
    if (!news.was_down && !news.reregister) update_port(adapter, *port, PortEvent::changed);
  }

  void update_port(Adapter& adapter, const PortInfo& port, PortEvent event) const {
    const uint8_t number = port.id.number;
    std::erase_if(adapter.guids, [number](const auto& entry) { return entry.first == number; });
    if (port.infiniband) adapter.guids.emplace_back(number, port.gid.guid);
    for (const Gid& alias : port.alias_gids) adapter.guids.emplace_back(number, alias.guid);
    listener.update_port(port, event);
  }

  // mlx5 has no event for a new SM, unless that SM asks its clients to register again. The caller may be
  // about to report the SA as dead, so a sound adapter's answer is awaited.
  void look_for_new_sm(Adapter& adapter, uint8_t port, Lid silent_sm) {
    adapter.news.try_emplace(port, PortNews{.unless_sm_at = silent_sm});
    const bool sound = !adapter.thread.busy();
    read_next_port(adapter);
    if (sound && adapter.thread.wait(Clock::now() + kNewSmWait)) collect(adapter);
  }

  Adapter* find(const PortId& port) {
    const auto adapter = std::ranges::find(adapters, port.device, &Adapter::name);
    return adapter == adapters.end() ? nullptr : &*adapter;
  }

  LinkContext context_for(Adapter& adapter) {
    return {loop,
            log,
            drops,
            [this, &adapter](std::string reason) { mark_failed(adapter, std::move(reason)); },
            [&adapter](std::function<void()> work, std::function<void()> done) {
              offload(adapter, std::move(work), std::move(done));
            },
            [this, &adapter](uint8_t port, Lid sm_lid) { look_for_new_sm(adapter, port, sm_lid); }};
  }

  EventLoop& loop;
  Log& log;
  Listener listener;
  Counters<FabricDrop> drops;
  std::list<Adapter> adapters;
  FolderWatch folder{"/dev", "infiniband", [this] { on_device_news(); }};
  RenameWatch renames{[this] { on_device_news(); }};
  TimePoint settle_by;
  TimePoint last_failure;
  std::string last_problem;
  int retries_left = kMaxRetries;
  Backoff retry_backoff{1s, 60s};
  Timer scan_timer{loop.scheduler(), [this] { on_scan_timer(); }};
  Timer failure_timer{loop.scheduler(), [this] { remove_failed(); }};
};

Result<PortSurvey> survey_ports() {
  auto listed = DeviceList::get();
  if (!listed) return tl::unexpected(listed.error());
  const auto list = std::make_shared<DeviceList>(std::move(*listed));
  std::list<std::pair<std::shared_ptr<Opening>, DeviceThread>> openings;
  for (ibv_device* device : list->devices()) {
    auto& [opening, thread] = openings.emplace_back();
    opening = std::make_shared<Opening>(Opening{list, device});
    thread.run([work = opening] { work->run(); });
  }
  PortSurvey survey;
  const TimePoint deadline = Clock::now() + kHungAfter;
  for (auto& [opening, thread] : openings) {
    if (!thread.wait(deadline)) {
      survey.faults.push_back(hang_of(current_name(opening->found)));
    } else if (const std::optional<AdapterFault>& fault = opening->fault) {
      survey.faults.push_back(*fault);
    } else {
      survey.ports.insert(survey.ports.end(), opening->ports.begin(), opening->ports.end());
    }
  }
  return survey;
}

Result<std::vector<PortInfo>> list_ports() {
  auto survey = survey_ports();
  if (!survey) return tl::unexpected(survey.error());
  if (!survey->faults.empty()) return tl::unexpected(survey->faults.front().problem);
  return std::move(survey->ports);
}

Adapters::Adapters(EventLoop& loop, Log& log) : state_(std::make_unique<State>(loop, log)) {
  // Without this, libibverbs keeps the memory of every object whose device was removed.
  setenv("RDMAV_ALLOW_DISASSOC_DESTROY", "1", 0);
}

Adapters::~Adapters() {
  const TimePoint deadline = Clock::now() + kStopWait;
  for (State::Adapter& adapter : state_->adapters) adapter.close();
  for (const State::Adapter& adapter : state_->adapters) {
    if (!adapter.hung) adapter.thread.wait(deadline);
  }
}

void Adapters::start(Listener listener) {
  state_->listener = std::move(listener);
  if (const auto watching = state_->folder.start(state_->loop); !watching) {
    state_->log.warning(Topic::fabric, "new devices will go unnoticed: {}", watching.error());
  }
  if (const auto watching = state_->renames.start(state_->loop); !watching) {
    state_->log.verbose(Topic::fabric, "renamed devices keep their old names here: {}", watching.error());
  }
  state_->scan();
  const TimePoint deadline = Clock::now() + kStartWait;
  for (State::Adapter& adapter : state_->adapters) {
    if (adapter.thread.wait(deadline)) state_->collect(adapter);
  }
  if (state_->adapters.empty()) state_->log.info(Topic::fabric, "no RDMA device yet; waiting for one");
}

void Adapters::set_umad_debug_level(int level) { umad_debug(level); }

const Counters<FabricDrop>& Adapters::drops() const { return state_->drops; }

std::vector<AdapterFault> Adapters::faults() const {
  std::vector<AdapterFault> faults;
  for (const State::Adapter& adapter : state_->adapters) {
    if (adapter.hung) {
      faults.push_back(hang_of(adapter.name));
    } else if (adapter.unopened) {
      faults.push_back(*adapter.unopened);
    }
  }
  return faults;
}

bool Adapters::has_port(Guid guid) const {
  for (const State::Adapter& adapter : state_->adapters) {
    for (const auto& entry : adapter.guids) {
      if (entry.second == guid) return true;
    }
  }
  return false;
}

bool Adapters::runs_sm(const PortId& port, Lid known_sm) {
  auto* const adapter = state_->find(port);
  if (adapter == nullptr || !adapter->device) return false;
  state_->look_for_new_sm(*adapter, port.number, known_sm);
  return adapter->with_sm.contains(port.number);
}

Result<std::unique_ptr<SaLink>> Adapters::open_sa_link(const PortId& port, SaLink::Receiver receiver) {
  auto* const adapter = state_->find(port);
  if (adapter == nullptr || !adapter->device) return fail("{} is not an InfiniBand port of this host", port);
  const PortId as_named_now{current_name(adapter->device->context()->device), port.number};
  return open_umad_link(state_->context_for(*adapter), as_named_now, std::move(receiver));
}

Result<std::unique_ptr<ProbeLink>> Adapters::open_probe_link(const PortId& port,
                                                             ProbeLink::Receiver receiver) {
  auto* const adapter = state_->find(port);
  if (adapter == nullptr || !adapter->device) return fail("{} is not an InfiniBand port of this host", port);
  const PortId as_named_now{current_name(adapter->device->context()->device), port.number};
  return open_umad_probe_link(state_->context_for(*adapter), as_named_now, std::move(receiver));
}

Result<std::unique_ptr<PeerLink>> Adapters::open_peer_link(const PortId& port,
                                                           const PeerLink::Settings& settings,
                                                           PeerLink::Receiver receiver) {
  auto* const adapter = state_->find(port);
  if (adapter == nullptr || !adapter->device) return fail("{} is not an InfiniBand port of this host", port);
  return open_ud_link(state_->context_for(*adapter), adapter->device, port.number, settings,
                      std::move(receiver));
}

}  // namespace acmd
