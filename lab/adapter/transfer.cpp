// libibverbs: sending and receiving datagrams.
#include "adapter/objects.h"

namespace lab {
namespace {

ibv_grh route_header(const Datagram& datagram, size_t payload) {
  constexpr size_t kTransportHeadersAndCrc = 24;
  ibv_grh grh{};
  if (!datagram.has_grh) {
    memset(&grh, 0xA5, sizeof grh);  // Undefined on hardware.
    return grh;
  }
  grh.version_tclass_flow = htobe32(6U << 28 | uint32_t{datagram.traffic_class} << 20 | datagram.flow_label);
  grh.paylen = htobe16(static_cast<uint16_t>(payload + kTransportHeadersAndCrc));
  grh.next_hdr = 0x1B;
  grh.hop_limit = datagram.hop_limit;
  std::ranges::copy(datagram.sgid, grh.sgid.raw);
  std::ranges::copy(datagram.dgid, grh.dgid.raw);
  return grh;
}

ibv_wc_status scatter(const Domain& domain, const Receive& receive, View bytes) {
  for (const ibv_sge& entry : receive.entries) {
    if (!domain.covers(entry, IBV_ACCESS_LOCAL_WRITE)) {
      violation("memory", "a receive buffer lies outside any writable region");
      return IBV_WC_LOC_PROT_ERR;
    }
    const size_t size = std::min<size_t>(entry.length, bytes.size());
    memcpy(reinterpret_cast<void*>(entry.addr), bytes.data(), size);
    bytes = bytes.subspan(size);
  }
  return bytes.empty() ? IBV_WC_SUCCESS : IBV_WC_LOC_LEN_ERR;
}

void place(QueuePair& queue_pair, const Message& message) {
  const auto datagram = message.as<Datagram>();
  const View payload = message.head().subspan(sizeof datagram);
  std::array<uint8_t, sizeof(ibv_grh) + kInline> packet;
  const ibv_grh grh = route_header(datagram, payload.size());
  const auto end = std::ranges::copy(payload, std::ranges::copy(bytes_of(grh), packet.begin()).out).out;

  const Receive& receive = queue_pair.receives.front();
  ibv_wc entry{.wr_id = receive.id, .qp_num = queue_pair.qp_num};
  entry.status = scatter(*static_cast<Domain*>(queue_pair.pd), receive, {packet.begin(), end});
  if (entry.status == IBV_WC_SUCCESS) {
    entry.opcode = IBV_WC_RECV;
    entry.byte_len = static_cast<uint32_t>(end - packet.begin());
    entry.src_qp = datagram.source_qpn;
    entry.wc_flags = datagram.has_grh ? IBV_WC_GRH : 0;
    entry.slid = datagram.slid;
    entry.sl = datagram.sl;
    entry.dlid_path_bits = datagram.path_bits;
  }
  queue_pair.receives.pop_front();
  ++queue_pair.unpolled_receives;
  static_cast<CompletionQueue*>(queue_pair.recv_cq)->push({entry, &queue_pair, 0});
  if (entry.status != IBV_WC_SUCCESS) queue_pair.enter(IBV_QPS_ERR);
}

ibv_wc_status transmit(QueuePair& queue_pair, const ibv_send_wr& request) {
  std::array<uint8_t, kMtu> payload;
  size_t size = 0;
  for (const ibv_sge& entry : std::span{request.sg_list, static_cast<size_t>(request.num_sge)}) {
    if (!(request.send_flags & IBV_SEND_INLINE) && !static_cast<Domain*>(queue_pair.pd)->covers(entry, 0)) {
      violation("memory", "a send buffer lies outside any region");
      return IBV_WC_LOC_PROT_ERR;
    }
    if (entry.length > kMtu - size) {
      violation("memory", "a datagram is longer than the MTU");
      return IBV_WC_LOC_LEN_ERR;
    }
    memcpy(&payload[size], reinterpret_cast<const void*>(entry.addr), entry.length);
    size += entry.length;
  }
  const auto& target = request.wr.ud;
  const ibv_ah_attr& route = static_cast<AddressHandle*>(target.ah)->attributes;
  if (route.dlid >= kFirstMulticastLid && target.remote_qpn != kMulticastQpn) {
    violation("address", "a multicast is sent to a queue pair other than 0xffffff");
  }
  const Datagram datagram{.dgid = std::to_array(route.grh.dgid.raw),
                          .dest_qpn = target.remote_qpn,
                          // A controlled Q_Key in a request stands for the queue pair's own.
                          .qkey = target.remote_qkey >> 31 ? queue_pair.settings.qkey : target.remote_qkey,
                          .flow_label = route.grh.flow_label & 0xFFFFF,
                          .dlid = route.dlid,
                          .sl = route.sl,
                          .traffic_class = route.grh.traffic_class,
                          .hop_limit = route.grh.hop_limit,
                          .path_bits = route.src_path_bits,
                          .has_grh = route.is_global != 0};
  const bool sent = send(queue_pair.socket.get(), Op::datagram, bytes_of(datagram), {payload.data(), size});
  return sent ? IBV_WC_SUCCESS : IBV_WC_WR_FLUSH_ERR;
}

int check_send(const QueuePair& queue_pair, const ibv_send_wr& request) {
  const ibv_qp_cap& capacity = queue_pair.capacity;
  if (queue_pair.state < IBV_QPS_RTS) return violation("state", "ibv_post_send before ready-to-send");
  if (request.opcode != IBV_WR_SEND) return errno = EOPNOTSUPP;
  if (queue_pair.sends.size() >= capacity.max_send_wr) {
    return violation("depth", "ibv_post_send on a full queue", ENOMEM);
  }
  if (static_cast<unsigned>(request.num_sge) > capacity.max_send_sge) {
    return violation("depth", "ibv_post_send with too many gather entries");
  }
  size_t size = 0;
  for (int i = 0; i < request.num_sge; ++i) size += request.sg_list[i].length;
  if ((request.send_flags & IBV_SEND_INLINE) && size > capacity.max_inline_data) {
    return violation("depth", "ibv_post_send with more inline data than the queue pair takes");
  }
  const auto* handle = static_cast<const AddressHandle*>(request.wr.ud.ah);
  if (!handle || handle->pd != queue_pair.pd || handle->attributes.port_num != queue_pair.settings.port) {
    return violation("address", "ibv_post_send with no address handle of this domain and port");
  }
  return 0;
}

int check_receive(const QueuePair& queue_pair, const ibv_recv_wr& request) {
  if (queue_pair.state == IBV_QPS_RESET) return violation("state", "ibv_post_recv in the reset state");
  if (queue_pair.receives.size() + queue_pair.unpolled_receives >= queue_pair.capacity.max_recv_wr) {
    return violation("depth", "ibv_post_recv on a full queue", ENOMEM);
  }
  if (static_cast<unsigned>(request.num_sge) > queue_pair.capacity.max_recv_sge) {
    return violation("depth", "ibv_post_recv with too many scatter entries");
  }
  return 0;
}

}  // namespace

void QueuePair::take_arrivals() {
  Message message;
  while (socket) {
    const Io result = try_receive(socket.get(), message);
    if (result == Io::again) return;
    if (result == Io::closed) {
      socket.reset();
      enter(IBV_QPS_ERR);
    } else if (settings.receiving && !receives.empty()) {
      place(*this, message);
    }
  }
}

int post_send(ibv_qp* qp, ibv_send_wr* request, ibv_send_wr** bad) {
  const auto lock = lock_adapter();
  auto& queue_pair = *static_cast<QueuePair*>(qp);
  for (; request; request = request->next) {
    if (const int error = check_send(queue_pair, *request)) {
      *bad = request;
      return error;
    }
    const auto status = qp->state == IBV_QPS_RTS ? transmit(queue_pair, *request) : IBV_WC_WR_FLUSH_ERR;
    if (status != IBV_WC_SUCCESS && qp->state == IBV_QPS_RTS) queue_pair.enter(IBV_QPS_SQE);
    queue_pair.sends.push_back(request->wr.ud.ah);
    ++queue_pair.unsignalled;
    if (status != IBV_WC_SUCCESS || queue_pair.signal_all || (request->send_flags & IBV_SEND_SIGNALED)) {
      static_cast<CompletionQueue*>(qp->send_cq)
          ->push({{.wr_id = request->wr_id, .status = status, .opcode = IBV_WC_SEND, .qp_num = qp->qp_num},
                  &queue_pair,
                  std::exchange(queue_pair.unsignalled, 0)});
    }
  }
  return 0;
}

int post_recv(ibv_qp* qp, ibv_recv_wr* request, ibv_recv_wr** bad) {
  const auto lock = lock_adapter();
  auto& queue_pair = *static_cast<QueuePair*>(qp);
  queue_pair.take_arrivals();
  for (; request; request = request->next) {
    if (const int error = check_receive(queue_pair, *request)) {
      *bad = request;
      return error;
    }
    queue_pair.receives.push_back({request->wr_id, {request->sg_list, request->sg_list + request->num_sge}});
    if (qp->state == IBV_QPS_ERR) queue_pair.enter(IBV_QPS_ERR);
  }
  return 0;
}

}  // namespace lab
