#include "fabric/ud_link.h"

#include <algorithm>
#include <array>
#include <list>
#include <vector>

#include "base/ticket.h"

namespace acmd {
namespace {

// A slot holds one datagram. One that is received starts with its GRH.
constexpr size_t kSlotSize = sizeof(ibv_grh) + kMaxDatagram;
// Then other descriptors get their turn.
constexpr int kCompletionsPerTurn = 64;

ibv_gid raw_gid(Gid gid) {
  ibv_gid raw{};
  gid.store(raw.raw);
  return raw;
}

// Queues and buffers are all locked in memory, so any step of the set-up can run into that limit.
tl::unexpected<std::string> setup_failure(const PortId& port, std::string_view step) {
  const int cause = errno;
  const bool memory = cause == ENOMEM || cause == EPERM;
  return fail(
      "cannot {} on {}: {}{}", step, port, std::strerror(cause),
      memory ? "; raise the limit on locked memory (ulimit -l, LimitMEMLOCK=) or lower recv_depth" : "");
}

// While a device is being removed, the kernel may refuse to detach a queue pair, and then to destroy it and
// its completion queue. It frees them by itself a moment later. libibverbs would keep the channel's
// descriptor open for ever, for the sake of that queue.
void destroy_channel(ibv_comp_channel* channel) {
  channel->refcnt = 0;
  ibv_destroy_comp_channel(channel);
}

using AddressHandle = Owned<ibv_ah, ibv_destroy_ah>;

// The adapter's objects. Making, changing and destroying them waits for its firmware, and so is left to its
// thread. Posting, polling and address handles need no firmware in mlx4 and mlx5.
struct QueuePair {
  QueuePair(std::shared_ptr<Device> its_device, PortId its_port, const PeerLink::Settings& its_settings)
      : device(std::move(its_device)), port(std::move(its_port)), settings(its_settings) {}
  QueuePair(const QueuePair&) = delete;
  QueuePair& operator=(const QueuePair&) = delete;
  // One that is still attached cannot be destroyed.
  ~QueuePair() {
    while (!groups.empty()) detach(groups.back().first, groups.back().second);
  }

  Result<> open() {
    const unsigned count = settings.recv_depth + settings.send_depth;
    slots = std::make_unique_for_overwrite<uint8_t[]>(count * kSlotSize);

    domain.reset(ibv_alloc_pd(device->context()));
    if (!domain) return setup_failure(port, "allocate a protection domain");
    region.reset(ibv_reg_mr(domain.get(), slots.get(), count * kSlotSize, unsigned{IBV_ACCESS_LOCAL_WRITE}));
    if (!region) return setup_failure(port, "register memory");
    channel.reset(ibv_create_comp_channel(device->context()));
    if (!channel) return setup_failure(port, "create a completion channel");
    completions.reset(ibv_create_cq(device->context(), static_cast<int>(count), nullptr, channel.get(), 0));
    if (!completions) return setup_failure(port, "create a completion queue");

    ibv_qp_init_attr attributes{.send_cq = completions.get(),
                                .recv_cq = completions.get(),
                                .cap = {.max_send_wr = settings.send_depth,
                                        .max_recv_wr = settings.recv_depth,
                                        .max_send_sge = 1,
                                        .max_recv_sge = 1},
                                .qp_type = IBV_QPT_UD,
                                .sq_sig_all = 1};
    pair.reset(ibv_create_qp(domain.get(), &attributes));
    if (!pair) return setup_failure(port, "create a queue pair");
    return start();
  }

  // From the reset state to one that sends and receives.
  Result<> start() const {
    int error = move_to(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);
    if (error == EPERM)
      return fail("cannot set the peers' Q_Key on {}: run as root, or with CAP_NET_RAW", port);
    if (error == 0) error = ibv_req_notify_cq(completions.get(), 0);
    for (uint32_t index = 0; error == 0 && index < settings.recv_depth; ++index) error = post_receive(index);
    if (error == 0) error = move_to(IBV_QPS_RTR, 0);
    if (error == 0) error = move_to(IBV_QPS_RTS, IBV_QP_SQ_PSN);
    if (error != 0) return fail("cannot start the queue pair on {}: {}", port, std::strerror(error));
    return {};
  }

  // It keeps its number, which peers know, and its groups.
  Result<> restart() {
    if (const int error = move_to(IBV_QPS_RESET, 0))
      return fail("cannot reset a queue pair: {}", std::strerror(error));
    ++generation;
    for (ibv_wc stale{}; ibv_poll_cq(completions.get(), 1, &stale) > 0;) {
    }
    return start();
  }

  Result<> attach(Gid mgid, Lid mlid) {
    if (std::ranges::find(groups, std::pair{mgid, mlid}) != groups.end()) return {};
    const ibv_gid raw = raw_gid(mgid);
    if (const int error = ibv_attach_mcast(pair.get(), &raw, mlid.value))
      return fail("cannot attach to group {} on {}: {}", mgid, port, std::strerror(error));
    groups.emplace_back(mgid, mlid);
    return {};
  }

  void detach(Gid mgid, Lid mlid) {
    if (std::erase(groups, std::pair{mgid, mlid}) == 0) return;
    const ibv_gid raw = raw_gid(mgid);
    ibv_detach_mcast(pair.get(), &raw, mlid.value);
  }

  int move_to(ibv_qp_state state, int mask) const {
    ibv_qp_attr attributes{.qp_state = state,
                           .qkey = kManagementQKey,
                           .pkey_index = settings.pkey_index,
                           .port_num = port.number};
    return ibv_modify_qp(pair.get(), &attributes, IBV_QP_STATE | mask);
  }

  // Receives have the first slots, and sends the rest.
  MutableBytes slot(uint32_t index) const { return {slots.get() + index * kSlotSize, kSlotSize}; }
  uint64_t request_id(uint32_t index) const { return uint64_t{generation} << 32 | index; }
  ibv_sge gather(uint32_t index, size_t size) const {
    return {reinterpret_cast<uintptr_t>(slot(index).data()), static_cast<uint32_t>(size), region->lkey};
  }

  int post_receive(uint32_t index) const {
    ibv_sge buffer = gather(index, kSlotSize);
    ibv_recv_wr request{.wr_id = request_id(index), .sg_list = &buffer, .num_sge = 1};
    ibv_recv_wr* refused = nullptr;
    return ibv_post_recv(pair.get(), &request, &refused);
  }

  // Each of these is in use by those after it, and so is released after them.
  std::shared_ptr<Device> device;
  std::unique_ptr<uint8_t[]> slots;
  Owned<ibv_pd, ibv_dealloc_pd> domain;
  Owned<ibv_mr, ibv_dereg_mr> region;
  Owned<ibv_comp_channel, destroy_channel> channel;
  Owned<ibv_cq, ibv_destroy_cq> completions;
  std::list<AddressHandle> sending;  // The adapter may read a handle until its send has completed.
  Owned<ibv_qp, ibv_destroy_qp> pair;

  const PortId port;
  const PeerLink::Settings settings;
  std::vector<std::pair<Gid, Lid>> groups;
  uint32_t generation = 0;  // Tells completions from before a restart.
  Result<> health;          // After a failure, no step is taken.
};

class UdLink final : public PeerLink {
 public:
  UdLink(LinkContext context, std::shared_ptr<Device> device, uint8_t port, const Settings& settings,
         Receiver receiver)
      : context_(std::move(context)),
        port_{device->name(), port},
        settings_(fit_depths(settings, device->limits())),
        receiver_(std::move(receiver)),
        queue_pair_(std::make_shared<QueuePair>(std::move(device), port_, settings_)),
        steps_ticket_(step_done_.bind([this](const Result<>& outcome) { on_step(outcome); })),
        poll_timer_(context_.loop.scheduler(), [this] { poll(); }),
        restart_timer_(context_.loop.scheduler(), [this] { restart(); }) {
    take_step(&QueuePair::open);
  }

  ~UdLink() override {
    watch_ = {};
    context_.offload([last_owner = std::move(queue_pair_)] {}, {});
  }

  void send(const PeerRoute& route, Bytes message) override {
    if (message.size() > kMaxDatagram) return context_.drops.add(FabricDrop::peer_send_failed);
    if (can_post() && waiting_.empty()) return post_send(route, message);
    if (waiting_.size() >= kMaxWaitingDatagrams) return context_.drops.add(FabricDrop::peer_queue_full);
    waiting_.push_back({route, {message.begin(), message.end()}});
  }

  void attach(Gid mgid, Lid mlid) override {
    take_step([=](QueuePair& pair) { return pair.attach(mgid, mlid); });
  }

  void detach(Gid mgid, Lid mlid) override {
    take_step([=](QueuePair& pair) {
      pair.detach(mgid, mlid);
      return Result<>{};
    });
  }

  bool settled() const override { return open_steps_ == 0; }
  void when_settled(const std::function<void(const Result<>&)>& listener) override { listener_ = listener; }

 private:
  enum class State : uint8_t { opening, working, stopped, restarting };

  struct Waiting {
    PeerRoute route;
    std::vector<uint8_t> message;
  };

  Settings fit_depths(const Settings& asked, const ibv_device_attr& limits) const {
    // Some adapters refuse a send queue as long as the limit that they state.
    const auto most = static_cast<unsigned>(std::max(1, std::min(limits.max_qp_wr, limits.max_cqe / 2)));
    Settings fitting = asked;
    fitting.recv_depth = std::clamp(asked.recv_depth, 1U, most);
    fitting.send_depth = std::clamp(asked.send_depth, 1U, std::max(1U, most / 4));
    if (fitting != asked) {
      context_.log.warning(Topic::fabric, "{}: using recv_depth {} and send_depth {}, to fit the adapter",
                           port_, fitting.recv_depth, fitting.send_depth);
    }
    return fitting;
  }

  void take_step(std::function<Result<>(QueuePair&)> step) {
    ++open_steps_;
    const auto outcome = std::make_shared<Result<>>();
    context_.offload(
        [pair = queue_pair_, step = std::move(step), outcome] {
          if (pair->health) pair->health = step(*pair);
          *outcome = pair->health;
        },
        [done = step_done_, outcome] { done(*outcome); });
  }

  void on_step(const Result<>& outcome) {
    if (--open_steps_ > 0) return;
    if (!outcome) {
      stop();
    } else if (state_ == State::opening || state_ == State::restarting) {
      context_.drops.add(FabricDrop::peer_send_failed, std::exchange(queue_pair_->sending, {}).size());
      state_ = State::working;
      started_at_ = context_.loop.scheduler().now();
      watch_ =
          context_.loop.watch(queue_pair_->channel->fd, [this](EventLoop::Ready) { on_completion_event(); });
    }
    post_waiting();
    if (const auto listener = listener_) listener(outcome);
  }

  // A failed work request stops the queue pair, and one overlong datagram from any host can be enough for
  // that.
  void restart_soon(const char* cause) {
    if (std::exchange(state_, State::stopped) != State::working) return;
    context_.log.warning(Topic::fabric, "{}: restarting the queue pair after an error: {}", port_, cause);
    Scheduler& scheduler = context_.loop.scheduler();
    if (scheduler.now() - started_at_ > 1s) restart_backoff_.reset();
    restart_timer_.start(restart_backoff_.next(scheduler));
  }

  void restart() {
    stop();
    state_ = State::restarting;
    take_step(&QueuePair::restart);
  }

  // This thread then leaves the queues alone.
  void stop() {
    state_ = State::stopped;
    watch_ = {};
    poll_timer_.stop();
    restart_timer_.stop();
  }

  void give_up(std::string reason) {
    stop();
    context_.on_failure(std::move(reason));
  }

  bool can_post() const {
    return state_ == State::working && settled() && queue_pair_->sending.size() < settings_.send_depth;
  }

  void post_send(const PeerRoute& route, Bytes message) {
    ibv_ah_attr address{.grh = {.dgid = raw_gid(route.gid),
                                .flow_label = route.flow_label,
                                .hop_limit = route.hop_limit,
                                .traffic_class = route.tclass},
                        .dlid = route.lid.value,
                        .sl = route.sl,
                        .static_rate = route.rate.known() ? route.rate.code : uint8_t{IBV_RATE_MAX},
                        .is_global = 1,
                        .port_num = port_.number};
    AddressHandle handle{ibv_create_ah(queue_pair_->domain.get(), &address)};
    if (!handle) return lose_send(route, errno);

    // Sends complete in order, so their slots form a ring.
    const uint32_t index = settings_.recv_depth + next_send_;
    store_bytes(queue_pair_->slot(index), 0, message);
    ibv_sge buffer = queue_pair_->gather(index, message.size());
    ibv_send_wr request{.wr_id = queue_pair_->request_id(index),
                        .sg_list = &buffer,
                        .num_sge = 1,
                        .opcode = IBV_WR_SEND,
                        .send_flags = IBV_SEND_SIGNALED};
    request.wr.ud = {handle.get(), route.queue_pair, kManagementQKey};
    ibv_send_wr* refused = nullptr;
    if (const int error = ibv_post_send(queue_pair_->pair.get(), &request, &refused))
      return lose_send(route, error);
    next_send_ = (next_send_ + 1) % settings_.send_depth;
    queue_pair_->sending.push_back(std::move(handle));
  }

  void lose_send(const PeerRoute& route, int error) {
    context_.drops.add(FabricDrop::peer_send_failed);
    context_.log.verbose(Topic::fabric, "{}: cannot send to {}: {}", port_, route.gid, std::strerror(error));
  }

  void post_waiting() {
    for (; can_post() && !waiting_.empty(); waiting_.pop_front()) {
      post_send(waiting_.front().route, waiting_.front().message);
    }
  }

  void on_completion_event() {
    ibv_cq* queue = nullptr;
    void* unused = nullptr;
    if (ibv_get_cq_event(queue_pair_->channel.get(), &queue, &unused) != 0) {
      if (errno == EAGAIN || errno == EINTR) return;
      return give_up(fmt::format("cannot read a completion event: {}", std::strerror(errno)));
    }
    ibv_ack_cq_events(queue, 1);
    // Before polling, or a completion between the two would bring no event.
    if (const int error = ibv_req_notify_cq(queue, 0)) {
      return give_up(fmt::format("cannot ask for completion events: {}", std::strerror(error)));
    }
    poll();
  }

  void poll() {
    std::array<ibv_wc, kCompletionsPerTurn> batch;
    const int count = ibv_poll_cq(queue_pair_->completions.get(), kCompletionsPerTurn, batch.data());
    if (count < 0) return give_up("cannot poll a completion queue");
    for (const ibv_wc& completion : std::span{batch}.first(static_cast<size_t>(count))) complete(completion);
    post_waiting();
    if (count == kCompletionsPerTurn) poll_timer_.start({});
  }

  // Of a failed completion only the ID and the status are valid, so the slot tells a send from a receive.
  void complete(const ibv_wc& completion) {
    if (completion.wr_id >> 32 != queue_pair_->generation) return;
    const auto index = static_cast<uint32_t>(completion.wr_id);
    const bool was_send = index >= settings_.recv_depth;
    if (was_send) queue_pair_->sending.pop_front();

    if (completion.status != IBV_WC_SUCCESS) {
      if (was_send) {
        context_.drops.add(FabricDrop::peer_send_failed);
      } else if (completion.status != IBV_WC_WR_FLUSH_ERR) {
        context_.drops.add(FabricDrop::peer_receive_failed);
      }
      restart_soon(ibv_wc_status_str(completion.status));
    } else if (!was_send) {
      deliver(completion, queue_pair_->slot(index));
      if (const int error = state_ == State::working ? queue_pair_->post_receive(index) : 0)
        restart_soon(std::strerror(error));
    }
  }

  void deliver(const ibv_wc& completion, Bytes datagram) {
    if ((completion.wc_flags & IBV_WC_GRH) == 0 || completion.byte_len < sizeof(ibv_grh)) {
      return context_.drops.add(FabricDrop::peer_without_grh);
    }
    const PeerSender sender{Gid::load(datagram, offsetof(ibv_grh, sgid)), Lid{completion.slid},
                            completion.src_qp, Gid::load(datagram, offsetof(ibv_grh, dgid)).is_multicast()};
    receiver_(datagram.first(completion.byte_len).subspan(sizeof(ibv_grh)), sender);
  }

  LinkContext context_;
  PortId port_;
  Settings settings_;
  Receiver receiver_;
  std::function<void(const Result<>&)> listener_;
  std::shared_ptr<QueuePair> queue_pair_;
  Callback<const Result<>&> step_done_;
  Ticket steps_ticket_;
  unsigned open_steps_ = 0;
  EventLoop::Watch watch_;

  std::list<Waiting> waiting_;
  uint32_t next_send_ = 0;
  State state_ = State::opening;
  TimePoint started_at_;
  Backoff restart_backoff_{2ms, 500ms};
  Timer poll_timer_;
  Timer restart_timer_;
};

}  // namespace

std::unique_ptr<PeerLink> open_ud_link(LinkContext context, std::shared_ptr<Device> device, uint8_t port,
                                       const PeerLink::Settings& settings, PeerLink::Receiver receiver) {
  return std::make_unique<UdLink>(std::move(context), std::move(device), port, settings, std::move(receiver));
}

}  // namespace acmd
