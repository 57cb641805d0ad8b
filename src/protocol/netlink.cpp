#include "protocol/netlink.h"

#include <linux/netlink.h>
#include <rdma/ib_user_sa.h>
#include <rdma/rdma_netlink.h>

#include <array>
#include <cstring>
#include <optional>

namespace acmd::kernel {
namespace {

constexpr uint16_t kResolveType = RDMA_NL_GET_TYPE(RDMA_NL_LS, RDMA_NL_LS_OP_RESOLVE);
constexpr uint16_t kSetTimeoutType = RDMA_NL_GET_TYPE(RDMA_NL_LS, RDMA_NL_LS_OP_SET_TIMEOUT);
constexpr uint16_t kIpResolveType = RDMA_NL_GET_TYPE(RDMA_NL_LS, RDMA_NL_LS_OP_IP_RESOLVE);

// Netlink is in host order.
template <class T>
std::optional<T> front_of(Bytes bytes) {
  return bytes.size() < sizeof(T) ? std::nullopt : std::optional{load_host<T>(bytes, 0)};
}

constexpr size_t padded(size_t size) { return (size + NLMSG_ALIGNTO - 1) / NLMSG_ALIGNTO * NLMSG_ALIGNTO; }

// What follows an item and its padding, which the last item may lack.
Bytes after_item(Bytes bytes, size_t size) { return bytes.subspan(std::min(bytes.size(), padded(size))); }

enum class Verdict : uint8_t { taken, unknown, malformed };

template <class T>
Verdict take_number(Bytes value, auto& field) {
  if (value.size() != sizeof(T)) return Verdict::malformed;
  field = load_host<T>(value, 0);
  return Verdict::taken;
}

Verdict take_gid(Bytes value, Gid& field) {
  if (value.size() != Gid::kSize) return Verdict::malformed;
  field = Gid::load(value);
  return Verdict::taken;
}

// Calls take(type, value) for each attribute. False where one is malformed, or unknown and mandatory.
bool take_attributes(Bytes bytes, auto&& take) {
  for (;;) {
    if (bytes.size() < sizeof(nlattr)) return bytes.empty();
    const size_t length = load_host<uint16_t>(bytes, offsetof(nlattr, nla_len));
    const auto type = load_host<uint16_t>(bytes, offsetof(nlattr, nla_type));
    if (length < sizeof(nlattr) || length > bytes.size()) return false;
    const Verdict verdict = take(type & RDMA_NLA_TYPE_MASK, bytes.first(length).subspan(sizeof(nlattr)));
    if (verdict == Verdict::malformed) return false;
    if (verdict == Verdict::unknown && (type & RDMA_NLA_F_MANDATORY) != 0) return false;
    if (padded(length) >= bytes.size()) return true;  // The last may lack its padding.
    bytes = bytes.subspan(padded(length));
  }
}

bool read_path_request(Bytes payload, PathRequest& request) {
  using Header = rdma_ls_resolve_header;
  if (payload.size() < sizeof(Header)) return false;
  const uint8_t use = payload[offsetof(Header, path_use)];
  PathQuery& query = request.query;
  PathConstraints& constraints = query.constraints;
  constraints.reversible = use != LS_RESOLVE_PATH_USE_UNIDIRECTIONAL;
  const bool good = take_attributes(after_item(payload, sizeof(Header)), [&](int type, Bytes value) {
    switch (type) {
      case LS_NLA_TYPE_DGID: return take_gid(value, query.dgid);
      case LS_NLA_TYPE_SGID: return take_gid(value, query.sgid);
      case LS_NLA_TYPE_PKEY: return take_number<uint16_t>(value, query.pkey.value);
      case LS_NLA_TYPE_SERVICE_ID: return take_number<uint64_t>(value, constraints.service_id);
      case LS_NLA_TYPE_TCLASS: return take_number<uint8_t>(value, constraints.tclass);
      case LS_NLA_TYPE_QOS_CLASS: return take_number<uint16_t>(value, constraints.qos_class);
      default: return Verdict::unknown;
    }
  });
  if (!query.sgid) {
    const auto* const name = reinterpret_cast<const char*>(&payload[offsetof(Header, device_name)]);
    request.device = {name, strnlen(name, LS_DEVICE_NAME_MAX)};
    request.port = payload[offsetof(Header, port_num)];
  }
  // The QoS class comes as a number, not yet shifted into its twelve bits of the record.
  return good && use < LS_RESOLVE_PATH_USE_MAX && query.dgid && constraints.qos_class.value_or(0) <= 0xFFF;
}

Message parse_path_request(RequestId id, Bytes payload) {
  Message message{std::in_place_type<PathRequest>, id};
  if (!read_path_request(payload, *std::get_if<PathRequest>(&message))) message = BadRequest{id};
  return message;
}

Message parse_address_request(RequestId id, Bytes payload) {
  const auto header = front_of<rdma_ls_ip_resolve_header>(payload);
  if (!header) return BadRequest{id};
  AddressRequest request{id, static_cast<int>(header->ifindex)};
  const bool good = take_attributes(after_item(payload, sizeof(*header)), [&](int type, Bytes value) {
    if (type != LS_NLA_TYPE_IPV4 && type != LS_NLA_TYPE_IPV6) return Verdict::unknown;
    const auto address =
        Address::load(type == LS_NLA_TYPE_IPV4 ? Address::Type::ipv4 : Address::Type::ipv6, value);
    if (!address || address->bytes().size() != value.size()) return Verdict::malformed;
    request.destination = *address;
    return Verdict::taken;
  });
  if (!good || !request.destination) return BadRequest{id};
  return request;
}

// What we send has no family header, and at most one attribute, which needs no padding.
constexpr size_t kValueAt = sizeof(nlmsghdr) + sizeof(nlattr);
static_assert(sizeof(Reply::buffer) == kValueAt + sizeof(ib_path_rec_data));

void start_message(MutableBytes space, RequestId id, uint16_t flags, size_t size) {
  store_host(space, 0, nlmsghdr{static_cast<uint32_t>(size), id.type, flags, id.sequence, 0});
}

// Returns the place of the attribute's value.
MutableBytes start_attribute(MutableBytes space, RequestId id, uint16_t attribute_type, size_t value_size,
                             uint16_t flags = 0) {
  start_message(space, id, flags, kValueAt + value_size);
  const nlattr attribute{static_cast<uint16_t>(sizeof(nlattr) + value_size), attribute_type};
  store_host(space, sizeof(nlmsghdr), attribute);
  return space.subspan(kValueAt, value_size);
}

}  // namespace

Message take_message(Bytes& datagram) {
  const auto header = front_of<nlmsghdr>(datagram);
  if (!header || header->nlmsg_len < sizeof(nlmsghdr) || header->nlmsg_len > datagram.size()) {
    datagram = {};
    return Junk{};
  }
  const Bytes payload = datagram.first(header->nlmsg_len).subspan(sizeof(nlmsghdr));
  datagram = after_item(datagram, header->nlmsg_len);

  if (header->nlmsg_type == NLMSG_ERROR) {
    const auto code = front_of<int>(payload);
    if (!code) return Junk{};
    // Older kernels acknowledge each good reply with its length.
    return Acknowledgement{*code < 0 && *code > -4096 ? -*code : 0};
  }
  if ((header->nlmsg_flags & NLM_F_REQUEST) == 0 || RDMA_NL_GET_CLIENT(header->nlmsg_type) != RDMA_NL_LS) {
    return Junk{};
  }
  const RequestId id{header->nlmsg_type, header->nlmsg_seq};
  if (id.type == kResolveType) return parse_path_request(id, payload);
  if (id.type == kIpResolveType) return parse_address_request(id, payload);
  return BadRequest{id};
}

Reply encode_path_reply(RequestId id, const PathRecord& path, bool reversible) {
  const uint32_t flags =
      reversible ? IB_PATH_PRIMARY | IB_PATH_GMP | IB_PATH_BIDIRECTIONAL : IB_PATH_PRIMARY | IB_PATH_OUTBOUND;
  Reply reply{.size = Reply::kLongest};
  const MutableBytes data =
      start_attribute(reply.buffer, id, LS_NLA_TYPE_PATH_RECORD, sizeof(ib_path_rec_data));
  store_host(data, 0, std::array<uint32_t, 2>{flags, 0});
  path.store(data.subspan(offsetof(ib_path_rec_data, path_rec)));
  return reply;
}

Reply encode_address_reply(RequestId id, Gid gid) {
  Reply reply{.size = kValueAt + Gid::kSize};
  gid.store(start_attribute(reply.buffer, id, LS_NLA_TYPE_DGID, Gid::kSize));
  return reply;
}

Reply encode_refusal(RequestId id) {
  Reply reply{.size = sizeof(nlmsghdr)};
  start_message(reply.buffer, id, RDMA_NL_LS_F_ERR, reply.size);
  return reply;
}

// A success that holds no record. ib_nl_process_good_resolve_rsp() then ends the query with -EIO, where the
// SA's "no records" gives -EINVAL. rdma_cm, IPoIB and SRP take any status but zero for a failed look-up.
Reply encode_no_path(RequestId id) {
  Reply reply{.size = sizeof(nlmsghdr)};
  start_message(reply.buffer, id, 0, reply.size);
  return reply;
}

Reply encode_timeout(std::chrono::milliseconds timeout) {
  const auto value = static_cast<uint32_t>(timeout.count());
  Reply message{.size = kValueAt + sizeof value};
  store_host(
      start_attribute(message.buffer, {kSetTimeoutType}, LS_NLA_TYPE_TIMEOUT, sizeof value, NLM_F_REQUEST), 0,
      value);
  return message;
}

// The kernel numbers its requests from 1.
Reply encode_probe() { return encode_refusal({kResolveType, 0}); }

}  // namespace acmd::kernel
