// libibverbs: completion queues and channels.
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "adapter/objects.h"

using namespace lab;  // NOLINT(google-build-using-namespace): the library's calls are global.

namespace {

void take_arrivals_for(const ibv_cq* cq) {
  for (QueuePair* queue_pair : queue_pairs()) {
    if (queue_pair->recv_cq == cq) queue_pair->take_arrivals();
  }
}

void lower_signal_if_idle(Channel& channel) {
  eventfd_t ignored;
  if (channel.events.empty()) eventfd_read(channel.signal.get(), &ignored);
}

}  // namespace

void CompletionQueue::push(const Completion& completion) {
  if (std::ssize(entries) >= cqe) {
    violation("depth", "a completion queue overran");
    return;
  }
  entries.push_back(completion);
  if (!std::exchange(armed, false) || !channel) return;
  auto& target = *static_cast<Channel*>(channel);
  target.events.push_back(this);
  eventfd_write(target.signal.get(), 1);
}

int lab::poll_cq(ibv_cq* cq, int count, ibv_wc* out) {
  const auto lock = lock_adapter();
  auto& entries = static_cast<CompletionQueue*>(cq)->entries;
  if (std::ssize(entries) < count) take_arrivals_for(cq);
  int taken = 0;
  for (; taken < count && !entries.empty(); entries.pop_front()) {
    const auto& [entry, queue_pair, sends] = entries.front();
    out[taken++] = entry;
    if (sends == 0) --queue_pair->unpolled_receives;
    for (size_t i = 0; i < sends; ++i) queue_pair->sends.pop_front();
  }
  return taken;
}

int lab::req_notify_cq(ibv_cq* cq, int solicited_only) {
  const auto lock = lock_adapter();
  if (solicited_only) return errno = EOPNOTSUPP;
  // What has arrived already raises no event.
  take_arrivals_for(cq);
  static_cast<CompletionQueue*>(cq)->armed = true;
  return 0;
}

ibv_comp_channel* ibv_create_comp_channel(ibv_context* verbs) {
  const auto lock = lock_adapter();
  if (!context_of(verbs).alive()) return null_with<ibv_comp_channel>(EIO);
  Fd set{epoll_create1(EPOLL_CLOEXEC)}, signal{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  epoll_event input{.events = EPOLLIN};
  if (!set || !signal || epoll_ctl(set.get(), EPOLL_CTL_ADD, signal.get(), &input) < 0) return nullptr;
  ++context_of(verbs).objects;
  return new Channel{{verbs, set.get(), 0}, std::move(set), std::move(signal), {}};
}

int ibv_destroy_comp_channel(ibv_comp_channel* channel) {
  const auto lock = lock_adapter();
  if (channel->refcnt > 0) return violation("in-use", "ibv_destroy_comp_channel with a queue left", EBUSY);
  --context_of(channel->context).objects;
  delete static_cast<Channel*>(channel);
  return 0;
}

ibv_cq* ibv_create_cq(ibv_context* verbs, int size, void* user, ibv_comp_channel* channel, int vector) {
  context_of(verbs).await_firmware();
  const auto lock = lock_adapter();
  if (!context_of(verbs).alive()) return null_with<ibv_cq>(EIO);
  if (size < 1 || size > kMaxCompletions || vector != 0) return null_with<ibv_cq>(EINVAL);
  auto* queue = new CompletionQueue{};
  queue->context = verbs;
  queue->channel = channel;
  queue->cq_context = user;
  queue->cqe = size;
  if (channel) ++channel->refcnt;
  ++context_of(verbs).objects;
  return queue;
}

int ibv_destroy_cq(ibv_cq* cq) {
  context_of(cq->context).await_firmware();
  const auto lock = lock_adapter();
  auto* queue = static_cast<CompletionQueue*>(cq);
  if (std::ranges::any_of(queue_pairs(), [&](auto* qp) { return qp->send_cq == cq || qp->recv_cq == cq; })) {
    return violation("in-use", "ibv_destroy_cq with a queue pair left", EBUSY);
  }
  if (queue->events_taken != cq->comp_events_completed) {
    violation("unacknowledged", "ibv_destroy_cq would wait for ever: acknowledgements do not match events");
  }
  if (auto* channel = static_cast<Channel*>(cq->channel)) {
    std::erase(channel->events, queue);
    lower_signal_if_idle(*channel);
    --channel->refcnt;
  }
  --context_of(cq->context).objects;
  delete queue;
  return 0;
}

int ibv_get_cq_event(ibv_comp_channel* verbs_channel, ibv_cq** cq, void** user) {
  auto& channel = *static_cast<Channel*>(verbs_channel);
  do {
    const auto lock = lock_adapter();
    for (QueuePair* queue_pair : queue_pairs()) {
      if (queue_pair->recv_cq->channel == &channel) queue_pair->take_arrivals();
    }
    if (channel.events.empty()) continue;
    CompletionQueue* queue = channel.events.front();
    channel.events.pop_front();
    lower_signal_if_idle(channel);
    ++queue->events_taken;
    *cq = queue;
    *user = queue->cq_context;
    return 0;
  } while (wait_readable(channel.fd));
  return -1;
}

void ibv_ack_cq_events(ibv_cq* cq, unsigned count) {
  const auto lock = lock_adapter();
  cq->comp_events_completed += count;
}
