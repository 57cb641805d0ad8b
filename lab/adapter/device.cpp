// libibverbs: devices, their ports and their events.
#include <poll.h>

#include <cstdio>
#include <cstdlib>

#include "adapter/objects.h"

#undef ibv_query_port

using namespace lab;  // NOLINT(google-build-using-namespace): the library's calls are global.

namespace {

int fill_port_attributes(ibv_context* verbs, uint8_t number, ibv_port_attr* out, size_t size) {
  const Context& context = context_of(verbs);
  if (!context.has_port(number)) return errno = EINVAL;
  context.await_firmware();
  const auto port = context.port(number);
  if (!port) return errno = EIO;
  ibv_port_attr attributes{};
  attributes.state = static_cast<ibv_port_state>(port->state);
  attributes.phys_state = port->state == IBV_PORT_DOWN ? 2 : 5;  // Polling, or link up.
  attributes.max_mtu = attributes.active_mtu = IBV_MTU_2048;
  attributes.gid_tbl_len = kGidTableSize;
  attributes.port_cap_flags = port->ethernet ? 0 : IBV_PORT_CLIENT_REG_SUP;
  attributes.max_msg_sz = 1U << 30;
  attributes.pkey_tbl_len = port->ethernet ? 1 : kPKeyTableSize;
  attributes.lid = port->lid;
  attributes.sm_lid = port->sm_lid;
  attributes.lmc = port->lmc;
  attributes.max_vl_num = 4;
  attributes.sm_sl = port->sm_sl;
  attributes.subnet_timeout = port->subnet_timeout;
  attributes.active_width = port->width;
  attributes.active_speed = port->speed;
  attributes.link_layer = port->ethernet ? IBV_LINK_LAYER_ETHERNET : IBV_LINK_LAYER_INFINIBAND;
  attributes.flags = port->grh_required || port->ethernet ? IBV_QPF_GRH_REQUIRED : 0;
  memcpy(out, &attributes, std::min(size, sizeof attributes));
  return 0;
}

// A reader that takes all events gets those of one change together, however slowly the hub sends them: the
// hub answers a call only between two changes.
Io next_event(int fd, Message& message) {
  const Io result = try_receive(fd, message);
  if (result != Io::again) return result;
  list_devices();
  return try_receive(fd, message);
}

// Contexts with events to acknowledge, oldest first: a port's event does not name its context.
std::vector<Context*>& owed_acknowledgements() {
  static auto& contexts = *new std::vector<Context*>;
  return contexts;
}

}  // namespace

bool Context::alive() const {
  pollfd entry{events.get(), 0, 0};
  return poll(&entry, 1, 0) <= 0;
}

ibv_device** ibv_get_device_list(int* count) {
  const auto lock = lock_adapter();
  // As in libibverbs, a device keeps its address from one list to the next.
  static auto& known = *new std::deque<Device>;
  const auto present = list_devices();
  auto** list = new ibv_device*[present.size() + 1]();
  for (size_t i = 0; const DeviceInfo& info : present) {
    const auto found = std::ranges::find(known, info.handle, [](const Device& d) { return d.info.handle; });
    Device& device = found != known.end() ? *found : known.emplace_back();
    device.info = info;
    device.node_type = IBV_NODE_CA;
    device.transport_type = IBV_TRANSPORT_IB;
    snprintf(device.name, sizeof device.name, "%s", info.name);
    snprintf(device.dev_name, sizeof device.dev_name, "uverbs%u", info.index);
    snprintf(device.ibdev_path, sizeof device.ibdev_path, "/sys/class/infiniband/%s", info.name);
    list[i++] = &device;
  }
  if (count) *count = static_cast<int>(present.size());
  return list;
}

void ibv_free_device_list(ibv_device** list) { delete[] list; }
const char* ibv_get_device_name(ibv_device* device) { return device->name; }
__be64 ibv_get_device_guid(ibv_device* device) { return htobe64(static_cast<Device*>(device)->info.guid); }
int ibv_get_device_index(ibv_device* device) {
  return static_cast<int>(static_cast<Device*>(device)->info.handle);
}

ibv_context* ibv_open_device(ibv_device* device) {
  Stream stream = open_stream(Op::open_events, {static_cast<Device*>(device)->info.handle, 1});
  if (!stream.socket) return nullptr;
  auto* context = new Context{};
  context->events = std::move(stream.socket);
  context->sz = sizeof(verbs_context);
  context->query_port = fill_port_attributes;
  ibv_context& verbs = context->context;
  verbs.abi_compat = __VERBS_ABI_IS_EXTENDED;
  verbs.device = device;
  verbs.cmd_fd = -1;
  verbs.async_fd = context->events.get();
  verbs.num_comp_vectors = 1;
  verbs.ops.poll_cq = poll_cq;
  verbs.ops.req_notify_cq = req_notify_cq;
  verbs.ops.post_send = post_send;
  verbs.ops.post_recv = post_recv;
  return &verbs;
}

int ibv_close_device(ibv_context* verbs) {
  context_of(verbs).await_firmware();
  const auto lock = lock_adapter();
  Context* context = &context_of(verbs);
  if (context->objects > 0) violation("in-use", "ibv_close_device with objects left");
  if (std::erase(owed_acknowledgements(), context) > 0) {
    violation("unacknowledged", "ibv_close_device with an asynchronous event unacknowledged");
  }
  delete context;
  return 0;
}

int ibv_query_device(ibv_context* verbs, ibv_device_attr* out) {
  const Context& context = context_of(verbs);
  context.await_firmware();
  if (!context.alive()) return errno = EIO;
  *out = {.fw_ver = "1.0.0"};
  out->node_guid = out->sys_image_guid = htobe64(context.info().guid);
  out->max_mr_size = ~0ULL;
  out->max_qp = out->max_cq = out->max_mr = out->max_pd = out->max_ah = 1 << 17;
  out->max_mcast_grp = out->max_total_mcast_qp_attach = 1 << 17;
  out->max_mcast_qp_attach = 240;
  out->max_qp_wr = kMaxWorkRequests;
  out->max_sge = kMaxScatterEntries;
  out->max_cqe = kMaxCompletions;
  out->max_pkeys = kPKeyTableSize;
  out->phys_port_cnt = context.info().ports;
  return 0;
}

int ibv_query_port(ibv_context* verbs, uint8_t port, _compat_ibv_port_attr* out) {
  return fill_port_attributes(verbs, port, reinterpret_cast<ibv_port_attr*>(out),
                              offsetof(ibv_port_attr, port_cap_flags2));
}

int ibv_query_gid(ibv_context* verbs, uint8_t number, int index, ibv_gid* out) {
  const auto port = context_of(verbs).port(number);
  if (!port || static_cast<unsigned>(index) >= kGidTableSize) {
    errno = port ? EINVAL : EIO;
    return -1;
  }
  std::ranges::copy(index == 0 ? port->gid() : Gid{}, out->raw);
  return 0;
}

// Private to rdma-core's tools.
extern "C" int ibv_query_gid_type(ibv_context* /*verbs*/, uint8_t /*port*/, unsigned /*index*/, int* out) {
  *out = IBV_GID_TYPE_IB;
  return 0;
}

int ibv_query_pkey(ibv_context* verbs, uint8_t number, int index, __be16* out) {
  const auto port = context_of(verbs).port(number);
  if (!port || static_cast<unsigned>(index) >= kPKeyTableSize) {
    errno = port ? EINVAL : EIO;
    return -1;
  }
  *out = htobe16(port->pkeys[static_cast<size_t>(index)]);
  return 0;
}

int ibv_get_pkey_index(ibv_context* verbs, uint8_t number, __be16 pkey) {
  const auto port = context_of(verbs).port(number);
  if (!port) return -1;
  const auto found = std::ranges::find(port->pkeys, be16toh(pkey));
  return found == port->pkeys.end() ? -1 : static_cast<int>(found - port->pkeys.begin());
}

int ibv_get_async_event(ibv_context* verbs, ibv_async_event* out) {
  Message message;
  Io result;
  while ((result = next_event(verbs->async_fd, message)) == Io::again) {
    if (!wait_readable(verbs->async_fd)) return -1;
  }
  if (result == Io::closed) {
    errno = EIO;
    return -1;
  }
  const auto event = message.as<Event>();
  // mlx4 has this event, and mlx5 lacks it.
  if (event.type == IBV_EVENT_SM_CHANGE && getenv("ACMLAB_NO_SM_CHANGE"))
    return ibv_get_async_event(verbs, out);
  *out = {};
  out->event_type = static_cast<ibv_event_type>(event.type);
  out->element.port_num = static_cast<int>(event.port);
  const auto lock = lock_adapter();
  owed_acknowledgements().push_back(&context_of(verbs));
  return 0;
}

void ibv_ack_async_event(ibv_async_event* /*event*/) {
  const auto lock = lock_adapter();
  auto& owed = owed_acknowledgements();
  if (!owed.empty()) owed.pop_back();
}
