#include "fabric/adapters.h"

#include <infiniband/umad.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <list>
#include <map>
#include <optional>

#include "fabric/device.h"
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

}  // namespace

struct Adapters::State {
  struct PortNews {
    bool was_down = false;
    bool reregister = false;
  };

  struct Adapter {
    // The kernel gives a device that comes back a new index. One with a new name is opened anew, since the
    // address file and the operator go by that.
    bool is(ibv_device* other) const {
      return name == current_name(other) && index == ibv_get_device_index(other);
    }

    std::string name;
    int index = 0;
    // Closed where no port is InfiniBand: it would only cost memory and wake-ups.
    std::optional<Device> device;
    EventLoop::Watch events;
    std::optional<std::string> failure;
    std::vector<std::pair<uint8_t, Guid>> guids;  // Of each port's GIDs.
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
    const auto list = DeviceList::get();
    if (!list) return report(list.error());
    const auto devices = list->devices();
    remove_if([&](const Adapter& adapter) {
      return std::ranges::none_of(devices, [&](ibv_device* device) { return adapter.is(device); });
    });
    for (ibv_device* device : devices) {
      const auto known =
          std::ranges::find_if(adapters, [&](const Adapter& adapter) { return adapter.is(device); });
      if (known == adapters.end()) {
        if (const auto added = add(device); !added) report(added.error());
      } else if (known->device) {
        // A link that could not be opened before may have its node or its permissions now.
        for (unsigned port = 1; port <= known->device->limits().phys_port_cnt; ++port) {
          tell(*known, static_cast<uint8_t>(port), {});
        }
      }
    }
  }

  void report(const std::string& problem) {
    if (problem != last_problem) log.error(Topic::fabric, "{}", problem);
    last_problem = problem;
    retry_later();
  }

  Result<> add(ibv_device* found) {
    auto device = Device::open(found);
    const auto ports = device.and_then(&Device::read_ports);
    if (!ports) return tl::unexpected(ports.error());
    const bool infiniband = std::ranges::any_of(*ports, &PortInfo::infiniband);
    const std::string shown = printable(device->name());
    if (infiniband && umad_module_missing()) return fail("cannot use {} yet: run 'modprobe ib_umad'", shown);

    Adapter& adapter = adapters.emplace_back(Adapter{device->name(), ibv_get_device_index(found)});
    last_problem.clear();
    if (infiniband) {
      log.verbose(Topic::fabric, "found device {}", shown);
      adapter.events =
          loop.watch(device->context()->async_fd, [this, &adapter](EventLoop::Ready) { on_events(adapter); });
      adapter.device = std::move(*device);
    } else {
      log.verbose(Topic::fabric, "passing over device {}, which has no InfiniBand port", shown);
    }
    for (const PortInfo& port : *ports) update_port(adapter, port, PortEvent::changed);
    return {};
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
      listener.remove_device(adapter->name);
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
    std::map<uint8_t, PortNews> news;
    ibv_async_event event{};
    while (adapter.device && ibv_get_async_event(adapter.device->context(), &event) == 0) {
      ibv_ack_async_event(&event);
      const auto port = static_cast<uint8_t>(event.element.port_num);
      switch (event.event_type) {
        case IBV_EVENT_DEVICE_FATAL: return mark_failed(adapter, "it has failed, or is being removed");
        case IBV_EVENT_CQ_ERR: return mark_failed(adapter, "a completion queue has failed");
        case IBV_EVENT_PORT_ERR: news[port].was_down = true; break;
        case IBV_EVENT_CLIENT_REREGISTER: news[port].reregister = true; break;
        case IBV_EVENT_PORT_ACTIVE:
        case IBV_EVENT_LID_CHANGE:
        case IBV_EVENT_GID_CHANGE:
        case IBV_EVENT_PKEY_CHANGE:
        case IBV_EVENT_SM_CHANGE: news.try_emplace(port); break;
        default: break;  // A queue pair's errors also show in its completions.
      }
    }
    if (errno != EAGAIN && errno != EINTR) {
      return mark_failed(adapter, fmt::format("cannot read its events: {}", std::strerror(errno)));
    }
    for (const auto& [port, what] : news) tell(adapter, port, what);
  }

  void tell(Adapter& adapter, uint8_t number, PortNews news) {
    if (!adapter.device || adapter.failure) return;
    const auto port = adapter.device->read_port(number);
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

  // mlx5 has no event for a new SM, unless that SM asks its clients to register again.
  void look_for_new_sm(Adapter& adapter, uint8_t port, Lid silent_sm) {
    if (adapter.device && adapter.device->read_sm_lid(port) != silent_sm) tell(adapter, port, {});
  }

  Adapter* find(const PortId& port) {
    const auto adapter = std::ranges::find(adapters, port.device, &Adapter::name);
    return adapter == adapters.end() ? nullptr : &*adapter;
  }

  LinkContext context_for(Adapter& adapter) {
    return {loop, log, drops,
            [this, &adapter](std::string reason) { mark_failed(adapter, std::move(reason)); },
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

Result<std::vector<PortInfo>> list_ports() {
  const auto list = DeviceList::get();
  if (!list) return tl::unexpected(list.error());
  std::vector<PortInfo> all;
  for (ibv_device* device : list->devices()) {
    const auto ports = Device::open(device).and_then(&Device::read_ports);
    if (!ports) return ports;
    all.insert(all.end(), ports->begin(), ports->end());
  }
  return all;
}

Adapters::Adapters(EventLoop& loop, Log& log) : state_(std::make_unique<State>(loop, log)) {
  // Without this, libibverbs keeps the memory of every object whose device was removed.
  setenv("RDMAV_ALLOW_DISASSOC_DESTROY", "1", 0);
}

Adapters::~Adapters() = default;

void Adapters::start(Listener listener) {
  state_->listener = std::move(listener);
  if (const auto watching = state_->folder.start(state_->loop); !watching) {
    state_->log.warning(Topic::fabric, "new devices will go unnoticed: {}", watching.error());
  }
  if (const auto watching = state_->renames.start(state_->loop); !watching) {
    state_->log.verbose(Topic::fabric, "renamed devices keep their old names here: {}", watching.error());
  }
  state_->scan();
  if (state_->adapters.empty()) state_->log.info(Topic::fabric, "no RDMA device yet; waiting for one");
}

void Adapters::set_umad_debug_level(int level) { umad_debug(level); }

const Counters<FabricDrop>& Adapters::drops() const { return state_->drops; }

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
  return adapter->device->runs_sm(port.number);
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
  return open_ud_link(state_->context_for(*adapter), *adapter->device, port.number, settings,
                      std::move(receiver));
}

}  // namespace acmd
