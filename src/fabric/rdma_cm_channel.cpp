#include "fabric/rdma_cm_channel.h"

#include <fcntl.h>
#include <infiniband/verbs.h>
#include <netinet/in.h>
#include <rdma/rdma_user_cm.h>

#include <array>
#include <cstring>

namespace acmd {
namespace {

// The header lacks these, which are in the kernel's rdma_cm.h and ib.h.
constexpr uint32_t kUdpQkey = 0x01234567;
enum CmEvent : uint32_t { kMulticastJoin = 12, kMulticastError = 13, kAddressChange = 14 };
struct IbSocketAddress {
  sa_family_t family = AF_IB;
  uint16_t pkey = 0;
  uint32_t flow = 0;
  std::array<uint8_t, 16> gid{};
  std::array<uint64_t, 3> service_and_scope{};
};

template <class Command>
bool send_command(const Fd& fd, uint32_t verb, const Command& command, uint16_t response_size = 0) {
  const struct {
    rdma_ucm_cmd_hdr header;
    Command command;
  } message{{verb, sizeof command, response_size}, command};
  return ::write(fd.get(), &message, sizeof message) == sizeof message;
}

template <class Response, class Command>
std::optional<Response> call(const Fd& fd, uint32_t verb, Command command) {
  Response response{};
  command.response = reinterpret_cast<uintptr_t>(&response);
  return send_command(fd, verb, command, sizeof response) ? std::optional{response} : std::nullopt;
}

sockaddr_in6 socket_address(const InterfaceAddress& of) {
  const Bytes bytes = of.address.bytes();
  sockaddr_in6 any{.sin6_family = AF_INET6, .sin6_scope_id = static_cast<uint32_t>(of.interface_index)};
  if (of.address.type() == Address::Type::ipv4) {
    sockaddr_in ipv4{.sin_family = AF_INET};
    std::memcpy(&ipv4.sin_addr, bytes.data(), sizeof ipv4.sin_addr);
    std::memcpy(&any, &ipv4, sizeof ipv4);
  } else {
    std::memcpy(&any.sin6_addr, bytes.data(), sizeof any.sin6_addr);
  }
  return any;
}

}  // namespace

std::optional<RdmaCmChannel> RdmaCmChannel::open() {
  Fd fd{::open("/dev/infiniband/rdma_cm", O_RDWR | O_NONBLOCK | O_CLOEXEC)};
  return fd ? std::optional{RdmaCmChannel{std::move(fd)}} : std::nullopt;
}

std::optional<RdmaCmChannel::Id> RdmaCmChannel::bind(const InterfaceAddress& from, uint32_t qkey) const {
  // The kernel drops the events of an ID whose tag is zero.
  const rdma_ucm_create_id create{.uid = 1,
                                  .ps = qkey == kUdpQkey ? uint16_t{RDMA_PS_UDP} : uint16_t{RDMA_PS_IPOIB}};
  const auto made = call<rdma_ucm_create_id_resp>(fd_, RDMA_USER_CM_CMD_CREATE_ID, create);
  if (!made) return std::nullopt;
  const rdma_ucm_bind_ip bind{.addr = socket_address(from), .id = made->id};
  const auto bound =
      send_command(fd_, RDMA_USER_CM_CMD_BIND_IP, bind)
          ? call<rdma_ucm_query_route_resp>(fd_, RDMA_USER_CM_CMD_QUERY_ROUTE, rdma_ucm_query{.id = made->id})
          : std::nullopt;
  // Two interfaces can have one address.
  if (bound && Gid::load(bound->ib_route[0].sgid).guid == from.gid.guid &&
      from.pkey.same_partition({ntohs(bound->ib_route[0].pkey)}))
    return Id{made->id};
  destroy(Id{made->id});
  return std::nullopt;
}

std::optional<uint32_t> RdmaCmChannel::qkey(Id id) const {
  const rdma_ucm_init_qp_attr query{.id = static_cast<uint32_t>(id), .qp_state = IBV_QPS_INIT};
  const auto attributes = call<ib_uverbs_qp_attr>(fd_, RDMA_USER_CM_CMD_INIT_QP_ATTR, query);
  return attributes && attributes->qkey != 0 ? std::optional{attributes->qkey} : std::nullopt;
}

bool RdmaCmChannel::join(Id id, const MemberRecord& group) const {
  IbSocketAddress address;
  group.mgid.store(address.gid);
  rdma_ucm_join_mcast join{.uid = static_cast<uint32_t>(id),
                           .id = static_cast<uint32_t>(id),
                           .addr_size = sizeof address,
                           .join_flags = group.join_state == kFullMember
                                             ? uint16_t{RDMA_MC_JOIN_FLAG_FULLMEMBER}
                                             : uint16_t{RDMA_MC_JOIN_FLAG_SENDONLY_FULLMEMBER}};
  std::memcpy(&join.addr, &address, sizeof address);
  return call<rdma_ucm_create_id_resp>(fd_, RDMA_USER_CM_CMD_JOIN_MCAST, join).has_value();
}

void RdmaCmChannel::destroy(Id id) const {
  call<rdma_ucm_destroy_id_resp>(fd_, RDMA_USER_CM_CMD_DESTROY_ID,
                                 rdma_ucm_destroy_id{.id = static_cast<uint32_t>(id)});
}

std::optional<RdmaCmChannel::Event> RdmaCmChannel::next_event() const {
  const auto event = call<rdma_ucm_event_resp>(fd_, RDMA_USER_CM_CMD_GET_EVENT, rdma_ucm_get_event{});
  if (!event || event->event == kAddressChange) return std::nullopt;
  if (event->event != kMulticastJoin && event->event != kMulticastError)
    return Event{Id{event->id}, KernelJoin::broken};
  // These two have the join's own number as their ID, and the tag that join() gave.
  const Id id{static_cast<uint32_t>(event->uid)};
  if (event->event == kMulticastJoin) return Event{id, KernelJoin::held, {event->param.ud.ah_attr.dlid}};
  return Event{id, static_cast<int>(event->status) == -EINVAL ? KernelJoin::refused : KernelJoin::broken};
}

}  // namespace acmd
