// libibverbs: the life and states of unreliable datagram queue pairs.
#include <linux/capability.h>
#include <sys/epoll.h>

#include "adapter/objects.h"

using namespace lab;  // NOLINT(google-build-using-namespace): the library's calls are global.

namespace {

struct Transition {
  ibv_qp_state from, to;
  int required, optional;
};

// Besides these, any state may go to reset or error, with no attributes.
constexpr int kAddressing = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY;
constexpr Transition kTransitions[] = {
    {IBV_QPS_RESET, IBV_QPS_INIT, kAddressing, 0},
    {IBV_QPS_INIT, IBV_QPS_INIT, 0, kAddressing},
    {IBV_QPS_INIT, IBV_QPS_RTR, 0, IBV_QP_PKEY_INDEX | IBV_QP_QKEY},
    {IBV_QPS_RTR, IBV_QPS_RTS, IBV_QP_SQ_PSN, IBV_QP_CUR_STATE | IBV_QP_QKEY},
    {IBV_QPS_RTS, IBV_QPS_RTS, 0, IBV_QP_CUR_STATE | IBV_QP_QKEY},
    {IBV_QPS_SQE, IBV_QPS_RTS, 0, IBV_QP_CUR_STATE | IBV_QP_QKEY},
};

bool allowed(ibv_qp_state from, ibv_qp_state to, int mask) {
  mask &= ~IBV_QP_STATE;
  if (to == IBV_QPS_RESET || (to == IBV_QPS_ERR && from != IBV_QPS_RESET)) return mask == 0;
  return std::ranges::any_of(kTransitions, [&](const Transition& rule) {
    return rule.from == from && rule.to == to && (mask & ~rule.optional) == rule.required;
  });
}

void forget_work(QueuePair& queue_pair) {
  for (ibv_cq* cq : {queue_pair.send_cq, queue_pair.recv_cq}) {
    std::erase_if(static_cast<CompletionQueue*>(cq)->entries,
                  [&](const Completion& completion) { return completion.queue_pair == &queue_pair; });
  }
  queue_pair.receives.clear();
  queue_pair.sends.clear();
  queue_pair.unpolled_receives = queue_pair.unsignalled = 0;
}

}  // namespace

std::vector<QueuePair*>& lab::queue_pairs() {
  static auto& all = *new std::vector<QueuePair*>;
  return all;
}

void QueuePair::enter(ibv_qp_state next) {
  state = next;
  if (next == IBV_QPS_RESET) forget_work(*this);
  for (; next == IBV_QPS_ERR && !receives.empty(); receives.pop_front()) {
    ++unpolled_receives;
    static_cast<CompletionQueue*>(recv_cq)->push(
        {{.wr_id = receives.front().id, .status = IBV_WC_WR_FLUSH_ERR, .qp_num = qp_num}, this, 0});
  }
  settings.receiving = next == IBV_QPS_RTR || next == IBV_QPS_RTS || next == IBV_QPS_SQE;
  if (socket) send(socket.get(), Op::queue_pair_state, bytes_of(settings));
}

ibv_qp* ibv_create_qp(ibv_pd* pd, ibv_qp_init_attr* attributes) {
  context_of(pd->context).await_firmware();
  const auto lock = lock_adapter();
  const ibv_qp_cap& capacity = attributes->cap;
  if (attributes->qp_type != IBV_QPT_UD || attributes->srq) return null_with<ibv_qp>(EOPNOTSUPP);
  if (!attributes->send_cq || !attributes->recv_cq ||
      std::max(capacity.max_send_wr, capacity.max_recv_wr) > kMaxWorkRequests ||
      std::max(capacity.max_send_sge, capacity.max_recv_sge) > kMaxScatterEntries ||
      capacity.max_inline_data > kMaxInlineData) {
    return null_with<ibv_qp>(EINVAL);
  }
  Stream stream = open_stream(Op::open_queue_pair, {context_of(pd->context).info().handle, 1});
  if (!stream.socket) return nullptr;
  if (const ibv_comp_channel* channel = attributes->recv_cq->channel) {
    epoll_event input{.events = EPOLLIN};
    if (epoll_ctl(channel->fd, EPOLL_CTL_ADD, stream.socket.get(), &input) < 0) return nullptr;
  }
  auto* queue_pair = new QueuePair{};
  queue_pair->context = pd->context;
  queue_pair->qp_context = attributes->qp_context;
  queue_pair->pd = pd;
  queue_pair->send_cq = attributes->send_cq;
  queue_pair->recv_cq = attributes->recv_cq;
  queue_pair->qp_num = stream.id;
  queue_pair->qp_type = IBV_QPT_UD;
  queue_pair->socket = std::move(stream.socket);
  queue_pair->capacity = capacity;
  queue_pair->signal_all = attributes->sq_sig_all != 0;
  ++static_cast<Domain*>(pd)->users;
  return queue_pairs().emplace_back(queue_pair);
}

int ibv_modify_qp(ibv_qp* qp, ibv_qp_attr* attributes, int mask) {
  context_of(qp->context).await_firmware();
  const auto lock = lock_adapter();
  auto& queue_pair = *static_cast<QueuePair*>(qp);
  queue_pair.take_arrivals();
  if (!queue_pair.socket) return errno = EIO;
  const ibv_qp_state next = mask & IBV_QP_STATE ? attributes->qp_state : qp->state;
  if (!allowed(qp->state, next, mask)) {
    return violation("state", "ibv_modify_qp with a transition or an attribute mask that is not allowed");
  }
  if (((mask & IBV_QP_PORT) && !context_of(qp->context).has_port(attributes->port_num)) ||
      ((mask & IBV_QP_PKEY_INDEX) && attributes->pkey_index >= kPKeyTableSize)) {
    return violation("address", "ibv_modify_qp with a port or a P_Key index that does not exist");
  }
  if ((mask & IBV_QP_QKEY) && attributes->qkey >> 31 && !has_capability(CAP_NET_RAW)) return errno = EPERM;
  if (mask & IBV_QP_PORT) queue_pair.settings.port = attributes->port_num;
  if (mask & IBV_QP_PKEY_INDEX) queue_pair.settings.pkey_index = attributes->pkey_index;
  if (mask & IBV_QP_QKEY) queue_pair.settings.qkey = attributes->qkey;
  queue_pair.enter(next);
  return 0;
}

int ibv_query_qp(ibv_qp* qp, ibv_qp_attr* out, int /*mask*/, ibv_qp_init_attr* initial) {
  const auto lock = lock_adapter();
  const auto& queue_pair = *static_cast<QueuePair*>(qp);
  *out = {.qp_state = qp->state, .cur_qp_state = qp->state, .qkey = queue_pair.settings.qkey};
  out->cap = queue_pair.capacity;
  out->pkey_index = queue_pair.settings.pkey_index;
  out->port_num = queue_pair.settings.port;
  *initial = {qp->qp_context, qp->send_cq, qp->recv_cq,          nullptr,
              out->cap,       qp->qp_type, queue_pair.signal_all};
  return 0;
}

int ibv_destroy_qp(ibv_qp* qp) {
  context_of(qp->context).await_firmware();
  const auto lock = lock_adapter();
  auto* queue_pair = static_cast<QueuePair*>(qp);
  if (!queue_pair->attachments.empty() && context_of(qp->context).alive()) {
    return violation("in-use", "ibv_destroy_qp while attached to a multicast group", EBUSY);
  }
  forget_work(*queue_pair);
  std::erase(queue_pairs(), queue_pair);
  --static_cast<Domain*>(qp->pd)->users;
  delete queue_pair;
  return 0;
}

int ibv_attach_mcast(ibv_qp* qp, const ibv_gid* gid, uint16_t lid) {
  context_of(qp->context).await_firmware();
  const auto lock = lock_adapter();
  auto& queue_pair = *static_cast<QueuePair*>(qp);
  if (gid->raw[0] != 0xFF || lid < kFirstMulticastLid || lid == 0xFFFF) {
    return violation("address", "ibv_attach_mcast with a GID or a LID that is not multicast");
  }
  const Attachment attachment{std::to_array(gid->raw), lid};
  if (std::ranges::count(queue_pair.attachments, attachment) > 0) return 0;
  if (!send(queue_pair.socket.get(), Op::attach, bytes_of(attachment))) return errno = EIO;
  queue_pair.attachments.push_back(attachment);
  return 0;
}

int ibv_detach_mcast(ibv_qp* qp, const ibv_gid* gid, uint16_t lid) {
  context_of(qp->context).await_firmware();
  const auto lock = lock_adapter();
  auto& queue_pair = *static_cast<QueuePair*>(qp);
  const Attachment attachment{std::to_array(gid->raw), lid};
  if (std::erase(queue_pair.attachments, attachment) == 0) {
    return violation("address", "ibv_detach_mcast with a GID and LID that are not attached");
  }
  send(queue_pair.socket.get(), Op::detach, bytes_of(attachment));
  return 0;
}
